#pragma once

#include <lanefuse/core/math/associative.h>

// A tree adds up runs of terms that a running sum never meets, and one can be twice the largest running sum.
// Scaling all terms down would cost the least their last bits. So only huge ones are scaled, and they are
// added up apart.

namespace lanefuse::detail {

/// For a scan whose terms are known to be far from overflowing. It has Sum<float>'s bits.
struct PlainSum : Sum<float> {};

/// The number p[0] + 2^40 p[1]. A part without terms is −0, which changes no sum, not even a zero's sign.
using Split = Pixel<float, 2>;

inline constexpr float kHugeTerm = 0x1p88F;

struct ToSplit {
  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V x) const {
    const auto is_huge = lanefuse::abs(x) >= +kHugeTerm;
    return {lanefuse::select(is_huge, -0.0F, x), lanefuse::select(is_huge, x, -0.0F) * 0x1p-40F};
  }
};

/// A reduction's Operation. A piece of a row without huge terms is added up as plain floats.
struct SplitSum : Sum<Split> {
  [[nodiscard]] static LF_FN auto enter(auto x) { return ToSplit{}.exec(x); }
};

struct FromSplit {
  template <class V>
  [[nodiscard]] LF_FN V exec(Pixel<V, 2> sums) const {
    return lanefuse::fma(sums[1], 0x1p40F, sums[0]);
  }
};

}  // namespace lanefuse::detail
