#pragma once

#include <lanefuse/ops/memory/any.h>

// A segmented scan is a plain one of (value, flag) pairs. What comes before a flagged element is forgotten.

namespace lanefuse::detail {

template <class Op>
struct Segmented {
  using T = CombinedBy<Op>;
  Op op;

  [[nodiscard]] LF_FN Pixel<T, 2> identity() const { return {op.identity(), T{0}}; }

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(Pixel<V, 2> a, Pixel<V, 2> b) const {
    const V value = lanefuse::select(b[1] == T{0}, op.exec(a[0], b[0]), b[0]);
    if constexpr (std::integral<T>) {
      return {value, a[1] | b[1]};
    } else {
      return {value, a[1] + b[1]};
    }
  }
};

/// An inclusive scan flags each segment's first element. An exclusive one flags its last, which no result of
/// that segment holds, and makes it the identity for the next to start from.
template <class T>
struct PairWithFlag {
  T identity;
  bool exclusive;

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V value, V flag) const {
    return {exclusive ? lanefuse::select(flag == T{0}, value, identity) : value, flag};
  }
};

struct WithoutFlag {
  template <class V>
  [[nodiscard]] LF_FN V exec(Pixel<V, 2> pair) const {
    return pair[0];
  }
};

/// 1 where an id differs from the one that is `step` away, else 0.
struct BoundaryRead {
  WideningRead<int32_t, int64_t> ids;
  int64_t step;

  [[nodiscard]] LF_FN Extent extent() const { return ids.extent(); }
  [[nodiscard]] LF_FN int32_t exec(Position at) const {
    return is_below(at.x + step, extent().width) && ids.exec(at) != ids.exec({at.x + step}) ? 1 : 0;
  }
};

/// One flag for each row, in all its columns. Unlike a view of stride 0, it leaves a kernel its wide
/// accesses.
template <class T>
struct RowFlagRead {
  const T* flags;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_FN T exec(Position at) const { return flags[at.y]; }
};

}  // namespace lanefuse::detail
