#pragma once

#include <lanefuse/ops/memory/any.h>

// A segmented scan is a plain one of (value, flag) pairs. What comes before a flagged element is forgotten.

namespace lanefuse::detail {

/// A value, or the channels of one, and then its flag.
template <class T>
using Flagged = Pixel<ChannelOf<T>, kChannelsOf<T> + 1>;

template <class V>
LF_FN Flagged<V> with_flag(V value, ChannelOf<V> flag) {
  return with_indices<kChannelsOf<V>>([&](auto... c) { return Flagged<V>{channel_of(value, c)..., flag}; });
}

struct WithoutFlag {
  template <class V, int N>
  [[nodiscard]] LF_FN auto exec(Pixel<V, N> flagged) const {
    if constexpr (N == 2) {
      return flagged[0];
    } else {
      return generate_pixel<N - 1>([&](int c) { return flagged[c]; });
    }
  }
};

template <class Op>
struct Segmented {
  using T = CombinedBy<Op>;
  static constexpr int kFlag = kChannelsOf<T>;
  Op op;

  [[nodiscard]] LF_FN Flagged<T> identity() const { return with_flag(op.identity(), 0); }

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, kFlag + 1> exec(Pixel<V, kFlag + 1> a, Pixel<V, kFlag + 1> b) const {
    const auto own = WithoutFlag{}.exec(b);
    const auto value =
        lanefuse::select(b[kFlag] == ChannelOf<T>{0}, op.exec(WithoutFlag{}.exec(a), own), own);
    if constexpr (std::integral<T>) {
      return with_flag(value, a[kFlag] | b[kFlag]);
    } else {
      return with_flag(value, a[kFlag] + b[kFlag]);
    }
  }
};

/// An inclusive scan flags each segment's first element. An exclusive one flags its last, which no result of
/// that segment holds, and makes it the identity for the next to start from.
template <class T>
struct PairWithFlag {
  T identity;
  bool exclusive;

  template <class V, class Flag>
  [[nodiscard]] LF_FN Flagged<V> exec(V value, Flag flag) const {
    return with_flag<V>(exclusive ? lanefuse::select(flag == Lane<Flag>{0}, value, identity) : value,
                        lanefuse::cast<ChannelOf<T>>(flag));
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
