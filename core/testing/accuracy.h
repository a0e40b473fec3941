#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <span>
#include <vector>

#include <lanefuse/core/data/dtype.h>

namespace lanefuse::detail {

template <class T>
double to_double(T value) {
  return static_cast<double>(static_cast<Widened<T>>(value));
}

/// The accuracy contract for an output of type T. `scale` is the largest magnitude in the exact row, and
/// `factors` the length of a running product.
template <class T>
double error_bound(double exact, double scale, int64_t factors = 0) {
  if constexpr (std::integral<T>) {
    return 0;
  } else {
    constexpr double kRelative = std::same_as<T, bf16>   ? 0x1p-7
                                 : std::same_as<T, fp16> ? 0x1p-10
                                 : std::same_as<T, e4m3> ? 0x1p-4
                                                         : 0;
    constexpr double kSmallest = std::same_as<T, bf16>   ? 0x1p-133
                                 : std::same_as<T, fp16> ? 0x1p-24
                                 : std::same_as<T, e4m3> ? 0x1p-9
                                                         : 0x1p-149;
    return kRelative * std::abs(exact) + (2e-5 + static_cast<double>(factors) * 0x1p-23) * scale + kSmallest;
  }
}

struct WorstError {
  double over_bound = 0;  ///< The error as a multiple of error_bound(): at most 1 passes.
  size_t index = 0;
};

/// Compares values of type T with exact ones, in rows of `row_length`. Infinities and NaN must match.
template <class T>
WorstError worst_error(std::span<const double> values, std::span<const double> exact, size_t row_length,
                       int64_t factors = 0) {
  WorstError worst;
  for (size_t row = 0; row < exact.size(); row += row_length) {
    double scale = 0;
    for (const double value : exact.subspan(row, row_length)) {
      if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
    }
    for (size_t i = row; i < row + row_length; ++i) {
      if (values[i] == exact[i] || (std::isnan(values[i]) && std::isnan(exact[i]))) continue;
      const double ratio = std::abs(values[i] - exact[i]) / error_bound<T>(exact[i], scale, factors);
      if (std::isnan(ratio)) return {std::numeric_limits<double>::infinity(), i};
      if (ratio > worst.over_bound) worst = {ratio, i};
    }
  }
  return worst;
}

/// The same for an op with a GEMM, whose bound is on the norm of each row's error. `index` starts that row.
template <class T>
WorstError worst_gemm_error(std::span<const double> values, std::span<const double> exact,
                            size_t row_length) {
  constexpr double kBound = std::same_as<T, bf16> ? 1.5e-2 : std::same_as<T, fp16> ? 2e-3 : 2e-5;
  WorstError worst;
  for (size_t row = 0; row < exact.size(); row += row_length) {
    double error = 0;
    double size = 0;
    for (size_t i = row; i < row + row_length; ++i) {
      error += (values[i] - exact[i]) * (values[i] - exact[i]);
      size += exact[i] * exact[i];
    }
    const double ratio = error == 0 ? 0 : std::sqrt(error / size) / kBound;
    if (std::isnan(ratio)) return {std::numeric_limits<double>::infinity(), row};
    if (ratio > worst.over_bound) worst = {ratio, row};
  }
  return worst;
}

}  // namespace lanefuse::detail

namespace lanefuse::testing {

/// Pixels give one value for each channel.
template <class T>
std::vector<double> to_doubles(const std::vector<T>& values) {
  const std::span channels(detail::first_channel(values.data()), values.size() * detail::kChannelsOf<T>);
  std::vector<double> doubles(channels.size());
  std::ranges::transform(channels, doubles.begin(), detail::to_double<detail::ChannelOf<T>>);
  return doubles;
}

/// Uniform in (-scale, scale), and the same on every platform.
template <class T>
std::vector<T> random_values(int64_t count, unsigned seed = 1, float scale = 2.0F) {
  std::mt19937 engine(seed);
  std::vector<T> values(static_cast<size_t>(count));
  using Channel = detail::ChannelOf<T>;
  for (Channel& value :
       std::span(detail::first_channel(values.data()), values.size() * detail::kChannelsOf<T>)) {
    const float real = (static_cast<float>(engine()) * 0x1p-31F - 1.0F) * scale;
    if constexpr (std::integral<Channel>) {  // Out of range, only a conversion from an integer is defined.
      value = static_cast<Channel>(static_cast<int64_t>(real));
    } else {
      value = static_cast<Channel>(real);
    }
  }
  return values;
}

}  // namespace lanefuse::testing
