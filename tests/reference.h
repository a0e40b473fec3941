#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <vector>

// The ops in plain float64 loops. Nothing here uses the library, not even its rounding.

namespace reference {

using Values = std::vector<double>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

struct Format {
  int precision;
  int min_exponent;
  double largest;
};
inline constexpr Format kF32{24, -126, 0x1.fffffep127};
inline constexpr Format kF16{11, -14, 65504};
inline constexpr Format kBf16{8, -126, 0x1.fep127};

/// To nearest even.
inline double rounded(double value, Format format) {
  if (value == 0 || !std::isfinite(value)) return value;
  const double ulp = std::ldexp(1.0, std::max(std::ilogb(value), format.min_exponent) - format.precision + 1);
  const double result = std::nearbyint(value / ulp) * ulp;
  return std::abs(result) > format.largest ? std::copysign(kInfinity, value) : result;
}

inline Values rounded_sum(const Values& a, const Values& b, Format format) {
  Values sum(a.size());
  for (size_t i = 0; i < a.size(); ++i) sum[i] = rounded(a[i] + b[i], format);
  return sum;
}

inline Values rms_norm(const Values& x, const Values& weight, double eps = 1e-6, double weight_offset = 0) {
  Values y(x.size());
  for (size_t row = 0; row < x.size(); row += weight.size()) {
    const double* const first = &x[row];
    const double squares = std::inner_product(first, first + weight.size(), first, 0.0);
    const double rms = std::sqrt(squares / static_cast<double>(weight.size()) + eps);
    for (size_t i = 0; i < weight.size(); ++i) y[row + i] = first[i] / rms * (weight_offset + weight[i]);
  }
  return y;
}

inline Values layer_norm(Values x, size_t width, double eps = 1e-5) {
  for (size_t row = 0; row < x.size(); row += width) {
    const double mean = std::accumulate(&x[row], &x[row] + width, 0.0) / static_cast<double>(width);
    for (size_t i = row; i < row + width; ++i) x[i] -= mean;
  }
  return rms_norm(x, Values(width, 1), eps);
}

inline Values softmax(Values x, size_t width) {
  for (size_t row = 0; row < x.size(); row += width) {
    const double top = *std::max_element(&x[row], &x[row] + width);
    double total = 0;
    for (size_t i = row; i < row + width; ++i) total += x[i] = std::exp(x[i] - top);
    for (size_t i = row; i < row + width; ++i) x[i] /= total;
  }
  return x;
}

inline double silu(double x) { return x / (1 + std::exp(-x)); }
inline double gelu(double x) { return x == -kInfinity ? 0 : x / 2 * std::erfc(-x / std::sqrt(2.0)); }
/// (1 + tanh(u)) / 2, in the form that doesn't cancel.
inline double gelu_tanh(double x) {
  return x / (1 + std::exp(-2 * std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

/// `width` is the result's.
inline Values gated(const Values& x, size_t width, double (*activation)(double)) {
  Values y(x.size() / 2);
  for (size_t row = 0; row < y.size(); row += width) {
    for (size_t i = 0; i < width; ++i) y[row + i] = activation(x[2 * row + i]) * x[2 * row + width + i];
  }
  return y;
}

/// Each row's largest magnitude / 448, but a normal f32; or 1.
inline Values fp8_scales(const Values& y, size_t width) {
  Values scales;
  for (size_t row = 0; row < y.size(); row += width) {
    double largest = 0;
    for (size_t i = row; i < row + width; ++i)
      largest = std::isnan(y[i]) ? kNan : std::max(largest, std::abs(y[i]));
    scales.push_back(largest == 0 ? 1 : std::max(largest / 448, 0x1p-126));
  }
  return scales;
}

struct ScanOptions {
  bool product = false;
  bool exclusive = false;
  bool reverse = false;
  Values segment_ids{};
};

inline Values scan(const Values& x, size_t length, const ScanOptions& options = {}) {
  const Values& ids = options.segment_ids;
  const double identity = options.product ? 1 : 0;
  Values results(x.size());
  for (size_t row = 0; row < x.size(); row += length) {
    double total = identity;
    for (size_t step = 0; step < length; ++step) {
      const size_t i = options.reverse ? length - 1 - step : step;
      if (!ids.empty() && step > 0 && ids[i] != ids[options.reverse ? i + 1 : i - 1]) total = identity;
      const double before = total;
      total = options.product ? total * x[row + i] : total + x[row + i];
      results[row + i] = options.exclusive ? before : total;
    }
  }
  return results;
}

inline double e4m3_value(int code) {
  const int exponent = code >> 3 & 15;
  const int mantissa = code & 7;
  if (exponent == 15 && mantissa == 7) return std::nan("");
  const double size = exponent == 0 ? std::ldexp(mantissa, -9) : std::ldexp(8 + mantissa, exponent - 10);
  return code >= 128 ? -size : size;
}

}  // namespace reference
