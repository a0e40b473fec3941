#pragma once

#include <lanefuse/core/math/associative.h>

// Dividing a row by its size or its spread. The plain formulas serve nearly all rows, and the rest are
// measured again: those whose sums leave float's range, and those whose mean dwarfs their spread.

namespace lanefuse::detail {

/// Whether a mean of squares, with eps added, has lost nothing to float's range.
LF_FN bool is_in_range(float mean_square) { return mean_square >= 0x1p-100F && mean_square < kInfinity; }

/// A power of two that brings a row's squares into range. It scales eps to go with them.
LF_FN float rescale(float mean_square, float& eps) {
  const float factor = is_in_range(mean_square) ? 1.0F : mean_square < 1.0F ? 0x1p90F : 0x1p-90F;
  if (eps > 0.0F) eps = lanefuse::max(eps * factor * factor, 0x1p-149F);
  return factor;
}

LF_FN auto squared(const auto& value) { return value * value; }

/// A row may be held as its two halves, in the channels of pixels.
LF_FN float over_parts(float mean) { return mean; }
LF_FN float over_parts(Pixel<float, 2> means) { return (means[0] + means[1]) * 0.5F; }

template <class Value>
LF_FN float seldom_mean(auto& row, const Value& value) {
  return over_parts(row.reduce(Seldom<Sum<Widened<typename Value::Value>>>{}, value) *
                    (1.0F / static_cast<float>(row.length())));
}

/// h / sqrt(mean(h^2) + eps) is h * lift * scale. A tiny h is lifted first, since the reciprocal of its size
/// may be no float.
struct RmsScaling {
  float lift;
  float scale;

  LF_FN auto operator()(const auto& value) const { return value * lift * scale; }
};

LF_FN RmsScaling rms_scaling(auto& row, const auto& h, float eps) {
  const float mean_square = over_parts(row.mean(h * h)) + eps;
  float lift = 1.0F;
  float scale = lanefuse::rsqrt(mean_square);
  if (!is_in_range(mean_square)) [[unlikely]] {
    const float factor = rescale(mean_square, eps);
    lift = lanefuse::max(factor, 1.0F);
    scale = lanefuse::rsqrt(seldom_mean(row, squared(h * factor)) + eps) * lanefuse::min(factor, 1.0F);
  }
  return {lift, scale};
}

/// That, as a lazy value.
LF_FN auto over_rms(auto& row, const auto& h, float eps) { return rms_scaling(row, h, eps)(h); }

/// The mean of a row whose sum may overflow. With both signs in it, so might h - mean. Its spread is then as
/// large as its mean, and 0 will do as a first guess.
LF_FN float mean_of_huge(auto& row, const auto& h) {
  const float mean = seldom_mean(row, h * 0x1p-90F);
  return seldom_mean(row, lanefuse::abs(h) * 0x1p-90F) == lanefuse::abs(mean) ? mean * 0x1p90F : 0.0F;
}

/// (h - mean(h)) / sqrt(var(h) + eps) is fma(h - mean, factor, -error) * scale.
struct Standardization {
  float mean;
  float factor;
  float error;
  float scale;

  LF_FN auto operator()(const auto& h) const { return lanefuse::fma(h - mean, factor, -error) * scale; }
};

LF_FN Standardization standardization(auto& row, const auto& h, float eps) {
  float mean = row.mean(h);
  if (!(lanefuse::abs(mean) < 0x1p100F)) [[unlikely]]
    mean = mean_of_huge(row, h);
  const auto centred = h - mean;
  float variance = row.mean(centred * centred);
  float factor = 1.0F;
  float error = 0.0F;  // Of the mean. Far from zero, it would count as spread.
  const bool is_near_zero = mean * mean < 256.0F * variance || mean == 0.0F;
  if (!is_near_zero || !is_in_range(variance + eps)) [[unlikely]] {
    factor = rescale(variance + eps, eps);
    const float top = row.reduce(Seldom<EitherZero<Max<float>>>{}, centred) * factor + 0.0F;
    const float below_top = seldom_mean(row, lanefuse::fma(centred, factor, -top));
    error = top + below_top;
    variance = seldom_mean(row, squared(lanefuse::fma(centred, factor, -error)));
    if (below_top == 0.0F) factor = error = 0.0F;  // A constant row.
  }
  return {mean, factor, error, lanefuse::rsqrt(variance + eps)};
}

/// That, as a lazy value.
LF_FN auto standardized(auto& row, const auto& h, float eps) { return standardization(row, h, eps)(h); }

}  // namespace lanefuse::detail
