#pragma once

#include <lanefuse/core/math/functions.h>

namespace lanefuse {
namespace detail {

/// Gives a finite angle of 2^21 or more as a remainder and a count of right angles, by Payne and Hanek's
/// method: of the bits of 2 / π, only a window matters to the product.
struct ReduceHugeAngle {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LANEFUSE_DETAIL_RARE_FN Pixel<float, 2> exec(float angle) {
    __extension__ using Wide = unsigned __int128;
    constexpr Wide kLeading = Wide{0xa2f9836e4e441529} << 64 | 0xfc2757d1f534ddc0;
    constexpr Wide kFollowing = 0xdb6295993c439041;
    const auto bits = std::bit_cast<uint32_t>(angle);
    const int shift = lanefuse::max(static_cast<int>(bits >> 23), 148) - 148;
    const Wide window = shift < 4    ? kLeading >> (4 - shift)
                        : shift < 68 ? kLeading << (shift - 4) | kFollowing >> (68 - shift)
                                     : (kLeading << 64 | kFollowing) << (shift - 68);
    const auto turns = static_cast<uint64_t>(window * ((bits & 0x7fffff) | 0x800000) >> 64);
    const double remainder =
        static_cast<double>(static_cast<int64_t>(turns << 2)) * (0x1p-65 * std::numbers::pi);
    return {static_cast<float>(remainder), static_cast<float>((turns + (uint64_t{1} << 61)) >> 62)};
  }
};

/// sin(size + kRightAngles * π / 2), for a size that is not negative.
template <int kRightAngles, class V>
LF_FN V sine_of(V size) {
  V count = lanefuse::round(size * (2 * std::numbers::inv_pi_v<float>));
  // π / 2 in three floats. The first product is subtracted exactly.
  V r = lanefuse::fma(count, 0x1.ee59daP-50F,
                      lanefuse::fma(count, 0x1.777a5cP-25F, lanefuse::fma(count, -0x1.921fb6P0F, size)));
  const auto is_huge = size >= 0x1p21F && size < +kInfinity;
  if (any_lane(is_huge)) [[unlikely]] {
    const auto reduced = lanefuse::apply(ReduceHugeAngle{}, lanefuse::select(is_huge, size, 0x1p21F));
    r = lanefuse::select(is_huge, reduced[0], r);
    count = lanefuse::select(is_huge, reduced[1], count);
  }
  const auto quadrant = lanefuse::bit_cast<uint32_t>(count + (0x1p23F + kRightAngles));
  const V square = r * r;
  const V sine = lanefuse::fma(
      polynomial(square, 2.77104141e-06F, -0.000198475842F, 0.00833336823F, -0.166666672F) * square, r, r);
  const V cosine = polynomial(square, 2.43440081e-05F, -0.00138864701F, 0.0416666269F, -0.5F, 1.0F);
  const V value = lanefuse::select((quadrant & 1U) == 0U, sine, cosine);
  return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(value) ^ (quadrant >> 1 << 31));
}

struct Sin {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const auto sign = lanefuse::bit_cast<uint32_t>(x) & 0x80000000U;
    return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(sine_of<0>(lanefuse::abs(x))) ^ sign);
  }
};

struct Cos {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return sine_of<1>(lanefuse::abs(x));
  }
};

}  // namespace detail

/// Right for every finite angle. From 2^21 on they take longer.
LF_DETAIL_UNARY(sin, detail::OfAFloat<detail::Sin>)
LF_DETAIL_UNARY(cos, detail::OfAFloat<detail::Cos>)

}  // namespace lanefuse
