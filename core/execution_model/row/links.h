#pragma once

#include <cstring>

#include <lanefuse/core/execution_model/reduce/tree_order.h>

// The links that both backends use. concepts.h says what a link is.

namespace lanefuse::detail {

/// The window is the whole row, or needs nothing from the rest of it.
struct Unlinked {
  static LF_FN bool computes() { return true; }
  static LF_FN bool stores() { return true; }

  template <class Op, class Tile, class FindNode>
  static LF_FN CombinedBy<Op> reduce(const Op& op, const Tile& /*tile*/, const FindNode& node) {
    return op.exec(op.identity(), node());
  }

  template <class Op, class Tile, class T>
  static LF_FN T prefix(const Op& op, const Tile& /*tile*/, const T& /*node*/) {
    return op.identity();
  }
};

/// A row program's link, as a Tile's scan wants it.
template <class Link, class Tile>
struct RowCarry {
  static constexpr bool kMayBranch = true;
  Link* link;
  const Tile* tile;

  template <class Op, class T>
  LF_FN T carry(const Op& op, const T& node) {
    return link->prefix(op, *tile, node);
  }
};

/// Room for a value of any type, at any address.
template <size_t kBytes>
struct ValueBytes {
  std::array<std::byte, kBytes> bytes;

  template <class T>
  LF_FN ValueBytes& operator=(const T& value) {
    static_assert(sizeof(T) <= sizeof(bytes), "lanefuse: a row reduces values of at most 16 bytes");
    memcpy(bytes.data(), &value, sizeof(T));
    return *this;
  }
  template <class T>
  LF_FN explicit operator T() const {
    T value;
    memcpy(&value, bytes.data(), sizeof(T));
    return value;
  }
};

/// Room for any value that a row reduces.
struct alignas(8) AnyValue : ValueBytes<16> {
  using ValueBytes::operator=;
};

/// Runs a program on a row too long to keep. Each pass over the windows learns one more reduction, stores
/// nothing, and leaves the program there, so that it never sees a value that is not the row's. The last pass
/// knows them all and stores. So a long row needs no scratch, and working in place is as safe as in a short
/// one.
///
/// The backend's Log is shared by the threads of a row, and only their leader writes it. It has:
///   nodes                   a NodeStack<AnyValue>
///   result(offset, bytes)   where a reduction's result is kept
///   until_left(run)         calls `run()`
///   leave()                 returns from until_left()
template <class Log>
class Replay {
 public:
  /// For a whole row.
  LF_FN Replay(Log& log, int64_t windows)
      : log_(&log), windows_(windows), fits_(windows == 1), stores_(fits_) {}

  /// For one pass over a part of a row, once the log holds the first `known` bytes of the row's results. With
  /// `given`, the windows' nodes are taken from there, and nothing is computed.
  LF_FN Replay(Log& log, int64_t windows, size_t known, const AnyValue* given = nullptr)
      : log_(&log), given_(given), windows_(windows), known_(known), is_part_(true) {}

  /// For a log that holds the first `known` bytes of the row's results already.
  LF_FN void resume_after(size_t known) { known_ = known; }

  /// Calls `run_window(index)` for each window, and returns whether that learned a result. If not, it stored.
  /// `meet()` waits for the row's other threads.
  template <class RunWindow, class Meet>
  LF_FN bool pass(const RunWindow& run_window, const Meet& meet) {
    for (window_ = 0; window_ < windows_;) {
      reached_ = 0;
      learning_ = false;
      log_->until_left([run_window, window = window_] { run_window(window); });
      meet();
      if (needs_whole_row_) return false;
      if (stores_ || learning_) {
        ++window_;
      } else {
        stores_ = true;
      }
    }
    known_ = reached_;
    return !stores_;
  }

  template <class RunWindow, class Meet>
  LF_FN void run(const RunWindow& run_window, const Meet& meet) {
    while (pass(run_window, meet)) {
    }
  }

  [[nodiscard]] LF_FN bool computes() const { return !learning_ && given_ == nullptr; }
  [[nodiscard]] LF_FN bool stores() const { return stores_; }
  /// Whether a pass over a part has come to a scan. It has then neither learned nor stored anything.
  [[nodiscard]] LF_FN bool needs_whole_row() const { return needs_whole_row_; }

  template <class Op, class Tile, class FindNode>
  LF_FN CombinedBy<Op> reduce(const Op& op, const Tile& tile, const FindNode& node) {
    using T = CombinedBy<Op>;
    T value = op.identity();
    if (!learning_) {
      const size_t offset = reached_;
      if (!fits_) reached_ += sizeof(T);
      if (offset < known_) {
        memcpy(&value, log_->result(offset, sizeof(T)), sizeof(T));
        return value;
      }
      value = given_ != nullptr ? static_cast<T>(given_[window_]) : node();
      if (fits_) return op.exec(op.identity(), value);
      learning_ = true;
      if (tile.is_leader()) learn(op, value, offset);
    }
    log_->leave();
    return value;
  }

  /// Each pass takes the windows in order, so a scan keeps their nodes in the log as it goes.
  template <class Op, class Tile, class T>
  LF_FN T prefix(const Op& op, const Tile& tile, const T& node) {
    if (fits_ || learning_) return op.identity();
    if (is_part_) {
      needs_whole_row_ = true;
      log_->leave();
    }
    using Stored = ValueBytes<sizeof(T)>;
    const size_t bytes = levels_for(windows_) * sizeof(T);
    NodeStack<Stored, Stored*> nodes(reinterpret_cast<Stored*>(log_->result(reached_, bytes)));
    reached_ += bytes;
    if (tile.is_leader()) nodes.push(op, window_, node);  // Into a level that the prefix does not read.
    return nodes.prefix(op, op.identity(), window_);
  }

 private:
  template <class Op, class T>
  LF_FN void learn(const Op& op, const T& node, size_t offset) {
    log_->nodes.push(op, window_, node);
    if (window_ + 1 < windows_) return;
    const T result = op.exec(op.identity(), log_->nodes.root(op, windows_));
    memcpy(log_->result(offset, sizeof(T)), &result, sizeof(T));
  }

  Log* log_;
  const AnyValue* given_ = nullptr;
  int64_t windows_;
  int64_t window_ = 0;
  size_t known_ = 0;
  size_t reached_ = 0;
  bool learning_ = false;
  bool is_part_ = false;
  bool needs_whole_row_ = false;
  bool fits_ = false;
  bool stores_ = false;
};

}  // namespace lanefuse::detail
