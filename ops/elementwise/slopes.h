#pragma once

#include <lanefuse/ops/elementwise/activations.h>

// Each gives an activation's value and its derivative, as a pair.

namespace lanefuse::detail {

template <class V>
LF_FN V silu_slope(V x, V sigmoid) {
  return lanefuse::fma(x * sigmoid, 1.0F - sigmoid, sigmoid);
}

struct SiluAndSlope {
  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V x) const {
    const V share = lanefuse::sigmoid(x);
    return {x * share, silu_slope(x, share)};
  }
};

struct GeluAndSlope {
  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V x) const {
    constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
    const V size = lanefuse::min(lanefuse::abs(x), 16.0F);
    const V bell = lanefuse::exp_neg_abs(size * 0.5F * size);
    const V fit = gaussian_tail_fit(size);
    const V negative_slope =
        bell * lanefuse::fma(size, -kPeak, fit);  // At -size. That at +size is 1 less this.
    return {lanefuse::select(x < 0.0F, 0.0F, x) - bell * (fit * size),
            lanefuse::select(x < 0.0F, negative_slope, 1.0F - negative_slope)};
  }
};

struct GeluTanhAndSlope {
  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V x) const {
    const V held =
        lanefuse::clamp(x, -16.0F, 16.0F);  // Its cube could overflow, and the sigmoid is flat by then.
    const V share = lanefuse::sigmoid(held * lanefuse::fma(held * held, +kGeluCubic, +kGeluLinear));
    const V inner_slope = lanefuse::fma(held * held, 3 * kGeluCubic, +kGeluLinear);
    return {x * share, lanefuse::fma(held * share * inner_slope, 1.0F - share, share)};
  }
};

}  // namespace lanefuse::detail
