#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include <lanefuse/core/execution_model/operations/operation.h>

// The order of combination, for reductions and scans alike. It depends on nothing but the positions.
//
// A *node* covers 2^k elements that start at a multiple of 2^k. Its value is op(left half, right half), where
// elements past the end are the identity.
//   - A reduction is op(identity, the smallest node that covers the row).
//   - The exclusive prefix at i starts from the identity and takes in the nodes that make up [0, i), largest
//     first: one for each set bit of i.
//   - The inclusive prefix is op(exclusive prefix, element).
//
// A pack, a warp, a block and a CPU window all cover a node, so backends choose their sizes freely.

namespace lanefuse::detail {

/// The node over the kCount values from kFirst on, each given by `value(index)`.
template <int kCount, int kFirst = 0, class Op, class Value>
LF_FN auto node_of(const Op& op, const Value& value) {
  static_assert(std::has_single_bit(unsigned{kCount}));
  if constexpr (kCount == 1) {
    return value(kFirst);
  } else {
    return op.exec(node_of<kCount / 2, kFirst>(op, value),
                   node_of<kCount / 2, kFirst + kCount / 2>(op, value));
  }
}

/// Calls `emit(index, exclusive prefix)` for the same values, given the prefix before them all.
template <int kCount, int kFirst = 0, class Op, class T, class Value, class Emit>
LF_FN void prefixes_of(const Op& op, const T& before, const Value& value, const Emit& emit) {
  if constexpr (kCount == 1) {
    emit(kFirst, before);
  } else {
    prefixes_of<kCount / 2, kFirst>(op, before, value, emit);
    const T middle = op.exec(before, node_of<kCount / 2, kFirst>(op, value));
    prefixes_of<kCount / 2, kFirst + kCount / 2>(op, middle, value, emit);
  }
}

/// How many levels of a NodeStack are in use once it has taken `count` nodes.
LF_FN size_t levels_for(int64_t count) {
  size_t levels = 0;
  while (count >> levels != 0) ++levels;
  return levels;
}

/// Takes nodes of one size in order, and holds the few larger ones that are still needed. `count` is always
/// the number taken so far. Its levels may lie elsewhere, behind a pointer.
template <class Stored, class Levels = std::array<Stored, 64>>
class NodeStack {
 public:
  NodeStack() = default;
  LF_FN explicit NodeStack(Levels levels) : levels_(levels) {}

  template <class Op>
  LF_FN void push(const Op& op, int64_t count, CombinedBy<Op> node) {
    size_t level = 0;
    for (; (count >> level & 1) != 0; ++level) node = op.exec(at<Op>(level), node);
    levels_[level] = node;
  }

  template <class Op>
  [[nodiscard]] LF_FN CombinedBy<Op> prefix(const Op& op, CombinedBy<Op> before, int64_t count) const {
    for (size_t level = levels_for(count); level-- > 0;) {
      if ((count >> level & 1) != 0) before = op.exec(before, at<Op>(level));
    }
    return before;
  }

  template <class Op>
  [[nodiscard]] LF_FN CombinedBy<Op> root(const Op& op, int64_t count) const {
    if (count == 0) return op.identity();
    size_t level = 0;
    while ((count >> level & 1) == 0) ++level;
    CombinedBy<Op> node = at<Op>(level);  // Not joined to an identity, which could change the sign of a zero.
    while (count >> ++level != 0) {
      if ((count >> level & 1) != 0) node = op.exec(at<Op>(level), node);
    }
    return node;
  }

 private:
  template <class Op>
  [[nodiscard]] LF_FN CombinedBy<Op> at(size_t level) const {
    return static_cast<CombinedBy<Op>>(levels_[level]);
  }

  Levels levels_;
};

}  // namespace lanefuse::detail
