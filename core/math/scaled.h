#pragma once

#include <array>

#include <lanefuse/core/math/associative.h>

// Products of floats with the exponent carried apart. A tree multiplies runs of factors that a running
// product never meets, and those may leave float's range where no result does. Scaling by powers of two is
// exact, so the bits are those of plain multiplications wherever none of these leaves the range.

namespace lanefuse::detail {

/// The number p[0] * 4^p[1]. Unless it is zero, infinite or NaN, p[0] has a size from 1 to 2^32, and p[1] is
/// a multiple of 16.
using Scaled = Pixel<float, 2>;

/// T is float, or a Pixel of floats.
template <class T>
struct ToScaled;
template <class T>
struct FromScaled;
template <class T>
struct ScaledProduct;

template <>
struct ToScaled<float> {
  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V x) const {
    const auto is_tiny = lanefuse::abs(x) < 0x1p-64F;
    x = lanefuse::select(is_tiny, x * 0x1p96F, x);
    const V size = at_most(at_least<V>(lanefuse::abs(x), 0x1p-64F), 0x1p96F);
    // The exponent plus 128, rounded down to a multiple of 32, in the place of a float's.
    // The sum is unsigned, since that of a NaN reaches the sign.
    const auto step =
        lanefuse::bit_cast<int32_t>(lanefuse::bit_cast<uint32_t>(size) + 0x00800000U) & 0x70000000;
    return {x * lanefuse::bit_cast<float>(0x7f800000 - step),
            lanefuse::cast<float>(step >> 24) - lanefuse::select(is_tiny, 112.0F, 64.0F)};
  }
};

template <>
struct FromScaled<float> {
  /// Multiplying by it twice rounds once, for the significand times anything from 2^-100 to 2^32.
  template <class V>
  static LF_FN V half_factor(Pixel<V, 2> scaled) {
    const V biased = at_most(at_least(scaled[1], -126.0F), 127.0F) + (0x1p23F + 127);
    // Some CPUs take a hundred times as long over a product that underflows as over one with zero.
    const auto vanishes = scaled[1] <= -112.0F && lanefuse::abs(scaled[0]) < kInfinity;
    return lanefuse::select(vanishes, 0.0F,
                            lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(biased) << 23));
  }

  template <class V>
  [[nodiscard]] LF_FN V exec(Pixel<V, 2> scaled) const {
    const V factor = half_factor(scaled);
    return scaled[0] * factor * factor;
  }
};

template <>
struct ScaledProduct<float> {
  [[nodiscard]] static LF_FN Scaled identity() { return {1.0F, 0.0F}; }

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(Pixel<V, 2> a, Pixel<V, 2> b) const {
    const V product = a[0] * b[0];
    const V half_exponent = a[1] + b[1];
    const auto is_large = lanefuse::abs(product) >= 0x1p32F;
    return {lanefuse::select(is_large, product * 0x1p-32F, product),
            lanefuse::select(is_large, half_exponent + 16.0F, half_exponent)};
  }
};

template <int N>
struct ToScaled<Pixel<float, N>> {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] LF_FN std::array<Scaled, N> exec(Pixel<float, N> x) const {
    return with_indices<N>([&](auto... c) { return std::array<Scaled, N>{ToScaled<float>{}.exec(x[c])...}; });
  }
};

template <int N>
struct FromScaled<Pixel<float, N>> {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] LF_FN Pixel<float, N> exec(std::array<Scaled, N> scaled) const {
    return generate_pixel<N>([&](int c) { return FromScaled<float>{}.exec(scaled[c]); });
  }
};

template <int N>
struct ScaledProduct<Pixel<float, N>> {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN std::array<Scaled, N> identity() {
    return ToScaled<Pixel<float, N>>{}.exec(1.0F);
  }
  [[nodiscard]] LF_FN std::array<Scaled, N> exec(std::array<Scaled, N> a, std::array<Scaled, N> b) const {
    return with_indices<N>(
        [&](auto... c) { return std::array<Scaled, N>{ScaledProduct<float>{}.exec(a[c], b[c])...}; });
  }
};

template <class Op>
inline constexpr bool kIsFloatProduct = false;
template <class T>
inline constexpr bool kIsFloatProduct<Product<T>> = std::same_as<ChannelOf<T>, float>;

/// A pack of kCount factors may be multiplied as plain floats, and with a Scaled's significand, if no factor
/// is larger than kLargestFactor, and the product of those that are not zero is no smaller than
/// kSmallestProduct. All that arises on the way is then zero, or has a size from 2^-100 to 2^64.
template <int kCount>
struct ModeratePack {
  static constexpr float kLargestFactor = static_cast<float>(uint64_t{1} << (32 / kCount));
  static constexpr float kSmallestProduct = 0x1p-68F;

  template <class V>
  static LF_FN V unless_zero(V factor) {
    return lanefuse::select(factor == 0.0F, 1.0F, factor);
  }
};

}  // namespace lanefuse::detail
