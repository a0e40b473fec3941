#pragma once

#include <lanefuse/core/math/scaled.h>
#include <lanefuse/core/math/split_sum.h>

namespace lanefuse::detail {

/// A scan with this Operation has the bits of one that takes its elements through In, Joining and Out.
template <class Op>
struct Carried {
  using In = Cast<decltype(std::declval<const Op&>().identity())>;
  using Joining = Op;
  using Out = In;
};

template <class T>
  requires kIsFloatProduct<Product<T>>
struct Carried<Product<T>> {
  using In = ToScaled<T>;
  using Joining = ScaledProduct<T>;
  using Out = FromScaled<T>;
};

template <>
struct Carried<Sum<float>> {
  using In = ToSplit;
  using Joining = Sum<Split>;
  using Out = FromSplit;
};

/// Whether it needs more range than its elements have.
template <class Op>
inline constexpr bool kIsCarriedWider = !std::same_as<typename Carried<Op>::Joining, Op>;

/// The Operation that joins the packs and windows of a scan.
template <class Op>
LF_FN auto joining(const Op& op) {
  if constexpr (kIsCarriedWider<Op>) {
    return typename Carried<Op>::Joining{};
  } else {
    return op;
  }
}

template <class Op>
using Joined = decltype(joining(std::declval<const Op&>()).identity());

}  // namespace lanefuse::detail
