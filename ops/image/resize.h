#pragma once

#include <lanefuse/ops/image/border.h>
#include <lanefuse/ops/image/interpolation.h>

namespace lanefuse {
namespace detail {

template <class Stretch, class Fill>
struct Letterbox {
  static constexpr bool kReadsBack = true;
  Stretch full;
  Fill fill;

  template <ReadOperation Source>
  [[nodiscard]] auto over(const Source& source) const {
    const Extent in = extent_of(source);
    check_sampled_sizes("Resize", in, full.width, full.height);
    const auto scaled = [](int64_t size, int64_t to, int64_t from, int64_t most) {
      return std::min(most, std::max<int64_t>(1, (2 * size * to + from) / (2 * from)));
    };
    const Stretch fitted{scaled(in.width, full.height, in.height, full.width),
                         scaled(in.height, full.width, in.width, full.height)};
    const int64_t across = full.width - fitted.width;
    const int64_t down = full.height - fitted.height;
    const auto resized = fitted.over(source);
    return Border{{across / 2, down / 2, across - across / 2, down - down / 2},
                  checked_fill<ValueOf<std::remove_const_t<decltype(resized)>>>("Resize", "the fill", fill)}
        .over(resized);
  }
};

template <class Sampler>
struct ResizeWith {
  static constexpr bool kReadsBack = true;
  int64_t width;
  int64_t height;

  /// Makes the image as large as fits without stretching, centres it, and fills the rest.
  template <class Fill>
  [[nodiscard]] Letterbox<ResizeWith, Fill> keep_aspect(const Fill& fill) const {
    return {*this, fill};
  }

  template <ReadOperation Source>
  [[nodiscard]] SampledRead<Sampler, Source> over(const Source& source) const {
    check_sampled_sizes("Resize", extent_of(source), width, height);
    return {Sampler(extent_of(source), {width, height}), source, width, height};
  }
};

}  // namespace detail

/// Resizes each plane of the Read before it, with half-pixel centres and no antialiasing. It is bilinear, and
/// gives floats.
struct Resize : detail::ResizeWith<detail::Bilinear> {
  Resize(int64_t to_width, int64_t to_height) : ResizeWith{to_width, to_height} {}

  /// Takes the nearest pixel instead, and keeps its type.
  [[nodiscard]] detail::ResizeWith<detail::Nearest> nearest() const { return {width, height}; }
};

}  // namespace lanefuse
