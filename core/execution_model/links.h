#pragma once

#include <cstring>

#include <lanefuse/core/execution_model/tree_order.h>

// A backend runs a program on one window of a row at a time. A link joins that window to the others:
//   computes()  whether values are wanted at all
//   stores()    whether they go to memory
//   reduce()    the whole row's result, given a function for this window's node
// The links of a scan are the backends' own. In place of reduce() they have carry() along a row, or scan()
// down the columns.

namespace lanefuse::detail {

/// The window is the whole row, or needs nothing from the rest of it.
struct Unlinked {
  static LF_FN bool computes() { return true; }
  static LF_FN bool stores() { return true; }

  template <class Op, class Tile, class Node>
  static LF_FN CombinedBy<Op> reduce(const Op& op, const Tile& /*tile*/, const Node& node) {
    return op.exec(op.identity(), node());
  }
};

/// Runs a program on a row too long to keep. Each pass over the windows learns one more reduction and stores
/// nothing; the last knows them all and stores. So a long row needs no scratch, and working in place is as
/// safe as in a short one.
class Replay {
 public:
  struct Cell {
    alignas(8) std::array<std::byte, 16> bytes;

    template <class T>
    LF_FN Cell& operator=(const T& value) {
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

  static constexpr size_t kMaxReductions = 256;

  /// Shared by the threads of a row. Only their leader writes it.
  struct Memory {
    NodeStack<Cell> nodes;
    std::array<Cell, kMaxReductions> results;
  };

  /// For a whole row.
  LF_FN Replay(Memory& memory, int64_t windows)
      : memory_(&memory), windows_(windows), fits_(windows == 1), stores_(fits_) {}

  /// For one pass over a part of a row, once `memory` holds the row's first `known` results. With `given`,
  /// the windows' nodes are taken from there, and nothing is computed.
  LF_FN Replay(Memory& memory, int64_t windows, size_t known, const Cell* given = nullptr)
      : memory_(&memory), given_(given), windows_(windows), known_(known) {}

  /// Calls `run_window(index)` for each window, and returns whether that learned a result. If not, it stored.
  /// Between calls, the row's threads must meet.
  template <class RunWindow>
  LF_FN bool pass(const RunWindow& run_window) {
    for (window_ = 0; window_ < windows_;) {
      reached_ = 0;
      learning_ = false;
      run_window(window_);
      if (stores_ || learning_) {
        ++window_;
      } else {
        stores_ = true;
      }
    }
    ++known_;
    return !stores_;
  }

  template <class RunWindow>
  LF_FN void run(const RunWindow& run_window) {
    while (pass(run_window)) {
    }
  }

  [[nodiscard]] LF_FN bool computes() const { return !learning_ && given_ == nullptr; }
  [[nodiscard]] LF_FN bool stores() const { return stores_; }

  template <class Op, class Tile, class Node>
  LF_FN CombinedBy<Op> reduce(const Op& op, const Tile& tile, const Node& node) {
    if (!fits_) {
      if (reached_ == kMaxReductions)
        Tile::fail("execute_rows: a program may reduce a long row at most 256 times");
      if (reached_++ < known_) return static_cast<CombinedBy<Op>>(memory_->results[reached_ - 1]);
      if (learning_) return op.identity();
    }
    const CombinedBy<Op> value = given_ != nullptr ? static_cast<CombinedBy<Op>>(given_[window_]) : node();
    if (fits_) return op.exec(op.identity(), value);
    learning_ = true;
    if (tile.is_leader()) {
      memory_->nodes.push(op, window_, value);
      if (window_ + 1 == windows_)
        memory_->results[known_] = op.exec(op.identity(), memory_->nodes.root(op, windows_));
    }
    return op.identity();
  }

 private:
  Memory* memory_;
  const Cell* given_ = nullptr;
  int64_t windows_;
  int64_t window_ = 0;
  size_t known_ = 0;
  size_t reached_ = 0;
  bool learning_ = false;
  bool fits_ = false;
  bool stores_ = false;
};

}  // namespace lanefuse::detail
