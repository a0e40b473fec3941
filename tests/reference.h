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

inline Values cumsum(const Values& x, size_t length, bool exclusive = false, bool reverse = false) {
  Values sums(x.size());
  for (size_t row = 0; row < x.size(); row += length) {
    double sum = 0;
    for (size_t step = 0; step < length; ++step) {
      const size_t i = row + (reverse ? length - 1 - step : step);
      sums[i] = exclusive ? sum : sum + x[i];
      sum += x[i];
    }
  }
  return sums;
}

struct Routing {
  Values weights;
  Values ids;
};

inline Routing top_k(const Values& logits, size_t experts, size_t k, bool sigmoid, bool renormalize) {
  Routing routing;
  for (size_t row = 0; row < logits.size(); row += experts) {
    const double* const logit = &logits[row];
    std::vector<size_t> order(experts);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order,
                      [&](size_t a, size_t b) { return logit[a] != logit[b] ? logit[a] > logit[b] : a < b; });
    const auto score = [&](size_t id) {
      return sigmoid ? 1 / (1 + std::exp(-logit[id])) : std::exp(logit[id] - logit[order[0]]);
    };
    double total = 0;
    for (size_t place = 0; place < (renormalize ? k : experts); ++place) total += score(order[place]);
    for (size_t place = 0; place < k; ++place) {
      routing.ids.push_back(static_cast<double>(order[place]));
      routing.weights.push_back(score(order[place]) / (sigmoid && !renormalize ? 1 : total));
    }
  }
  return routing;
}

struct Permutation {
  Values rows;
  Values bounds{0};
  Values sizes;
  Values fwd_idx;
};

/// `experts` holds each pair's local expert; a pair with any other value is skipped.
inline Permutation permute(const Values& hidden, size_t width, const Values& experts, size_t k,
                           int expert_count) {
  Permutation result{
      .rows = Values(experts.size() * width), .sizes = {}, .fwd_idx = Values(experts.size(), -1)};
  size_t used = 0;
  for (int expert = 0; expert < expert_count; ++expert) {
    for (size_t pair = 0; pair < experts.size(); ++pair) {
      if (experts[pair] != expert) continue;
      std::copy_n(hidden.data() + pair / k * width, width, result.rows.data() + used * width);
      result.fwd_idx[pair] = static_cast<double>(used++);
    }
    result.sizes.push_back(static_cast<double>(used) - result.bounds.back());
    result.bounds.push_back(static_cast<double>(used));
  }
  return result;
}

inline Values unpermute(const Values& rows, size_t width, const Values& fwd_idx, const Values& weights,
                        size_t k, double scale = 1) {
  Values out(fwd_idx.size() / k * width);
  for (size_t pair = 0; pair < fwd_idx.size(); ++pair) {
    if (fwd_idx[pair] < 0) continue;
    const double* const row = rows.data() + static_cast<size_t>(fwd_idx[pair]) * width;
    for (size_t i = 0; i < width; ++i) out[pair / k * width + i] += scale * weights[pair] * row[i];
  }
  return out;
}

inline double e4m3_value(int code) {
  const int exponent = code >> 3 & 15;
  const int mantissa = code & 7;
  if (exponent == 15 && mantissa == 7) return std::nan("");
  const double size = exponent == 0 ? std::ldexp(mantissa, -9) : std::ldexp(8 + mantissa, exponent - 10);
  return code >= 128 ? -size : size;
}

}  // namespace reference
