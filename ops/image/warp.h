#pragma once

#include <lanefuse/core/execution_model/operations/sampled_read.h>
#include <lanefuse/ops/image/border.h>

namespace lanefuse {
namespace detail {

/// Mixes the four pixels around each point of an affine map. Those outside the source count as the fill.
template <class Fill>
struct AffineSampler {
  static constexpr bool kFixedGeometry = true;
  std::array<float, 6> matrix;
  int32_t width;
  int32_t height;
  Fill fill;

  /// One coordinate along a row of the output. In one float it would be 2e-4 of a pixel off in a 4K image.
  struct Line {
    float slope;
    float whole_start;
    float start_fraction;

    LF_FN Line(const float* terms, int32_t y) : slope(terms[0]) {
      const double start = static_cast<double>(terms[1]) * y + terms[2];
      whole_start = static_cast<float>(::floor(start));
      start_fraction = static_cast<float>(start - whole_start);
    }

    template <class V>
    [[nodiscard]] LF_FN auto at(V x) const {
      const V whole = lanefuse::floor(x * slope);
      const V fraction = lanefuse::fma(x, slope, -whole) + start_fraction;
      const V carry = lanefuse::floor(fraction);
      return std::pair(lanefuse::cast<int32_t>(whole + carry + whole_start), fraction - carry);
    }
  };

  [[nodiscard]] LF_FN auto exec(const auto& plane, int32_t y) const {
    return [area = plane.area(), across = Line(&matrix[0], y), down = Line(&matrix[3], y), *this](auto x) {
      const auto column = across.at(lanefuse::cast<float>(x));
      const auto row = down.at(lanefuse::cast<float>(x));
      const auto tap = [&](int right, int below) {
        const auto at_x = lanefuse::clamp(column.first + right, 0, width - 1);
        const auto at_y = lanefuse::clamp(row.first + below, 0, height - 1);
        return lanefuse::select(at_x == column.first + right && at_y == row.first + below,
                                lanefuse::cast<float>(area(at_x, at_y)), fill);
      };
      const auto mix = [](auto a, auto b, auto weight) { return lanefuse::fma(b - a, weight, a); };
      return mix(mix(tap(0, 0), tap(1, 0), column.second), mix(tap(0, 1), tap(1, 1), column.second),
                 row.second);
    };
  }
};

}  // namespace detail

/// Samples each plane of the Read before it, bilinearly, and gives floats. Output pixel (x, y) comes from
/// (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]) in the source, where pixels' centres are whole numbers.
template <class Fill = float>
struct WarpAffine {
  static constexpr bool kReadsBack = true;
  std::array<float, 6> matrix;
  int64_t width;
  int64_t height;
  Fill fill{};  ///< What lies outside the source.

  template <ReadOperation Source>
  [[nodiscard]] auto over(const Source& source) const {
    const Extent in = extent_of(source);
    detail::check_sampled_sizes("WarpAffine", in, width, height);
    const std::array<int64_t, 3> factors{width, height, 1};
    for (size_t i = 0; i < matrix.size(); ++i) {
      if (std::abs(matrix[i]) * static_cast<float>(factors[i % 3]) <= 0x1p22F) continue;
      detail::refuse("WarpAffine", "matrix[", i, "] must move no pixel by more than 2^22, but is ",
                     matrix[i]);
    }
    const auto outside =
        detail::checked_fill<detail::WithChannel<ValueOf<Source>, float>>("WarpAffine", "the fill", fill);
    using Sampler = detail::AffineSampler<std::remove_const_t<decltype(outside)>>;
    return SampledRead(
        Sampler{matrix, static_cast<int32_t>(in.width), static_cast<int32_t>(in.height), outside}, source,
        width, height);
  }
};
template <class Fill = float>
WarpAffine(std::array<float, 6>, int64_t, int64_t, Fill = {}) -> WarpAffine<Fill>;

}  // namespace lanefuse
