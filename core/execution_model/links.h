#pragma once

#include <cstring>

#include <lanefuse/core/execution_model/tree_order.h>

// A backend runs a program on one window of a row at a time. A link joins that window to the others:
//   computes()  whether values are wanted at all
//   stores()    whether they go to memory
//   reduce()    the whole row's result, given a function for this window's node
// The links of a scan are the backends' own, and have carry() in place of reduce().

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

 public:
  static constexpr size_t kMaxReductions = 256;

  /// Shared by the threads of a row. Only their leader writes it.
  struct Memory {
    NodeStack<Cell> nodes;
    std::array<Cell, kMaxReductions> results;
  };

  LF_FN Replay(Memory& memory, int64_t windows)
      : memory_(&memory), windows_(windows), stores_(windows == 1) {}

  /// Calls `run_window(index)` as often as it takes. Between calls, the row's threads must meet.
  template <class RunWindow>
  LF_FN void run(const RunWindow& run_window) {
    while (window_ < windows_) {
      reached_ = 0;
      learning_ = false;
      run_window(window_);
      if (!stores_ && !learning_) {
        stores_ = true;
      } else if (++window_ == windows_ && learning_) {
        window_ = 0;
        ++known_;
      }
    }
  }

  [[nodiscard]] LF_FN bool computes() const { return !learning_; }
  [[nodiscard]] LF_FN bool stores() const { return stores_; }

  template <class Op, class Tile, class Node>
  LF_FN CombinedBy<Op> reduce(const Op& op, const Tile& tile, const Node& node) {
    if (windows_ > 1) {
      if (reached_ == kMaxReductions)
        Tile::fail("execute_rows: a program may reduce a long row at most 256 times");
      if (reached_++ < known_) return static_cast<CombinedBy<Op>>(memory_->results[reached_ - 1]);
      if (learning_) return op.identity();
    }
    const CombinedBy<Op> value = node();
    if (windows_ == 1) return op.exec(op.identity(), value);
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
  int64_t windows_;
  int64_t window_ = 0;
  size_t known_ = 0;
  size_t reached_ = 0;
  bool learning_ = false;
  bool stores_;
};

}  // namespace lanefuse::detail
