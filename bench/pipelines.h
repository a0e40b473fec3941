#pragma once

#include <span>

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/view.h>
#include <lanefuse/ops/image/box.h>

// Pipelines as a user would write them. pipeline_kernels.cpp instantiates them for each backend.

namespace bench {

namespace lf = lanefuse;

using Rgb = lf::Pixel<uint8_t, 3>;
using FloatRgb = lf::Pixel<float, 3>;

inline constexpr std::array kMean{123.675F, 116.28F, 103.53F};
inline constexpr std::array kStddev{58.395F, 57.12F, 57.375F};

enum class Passes : uint8_t {
  kOne,
  kOneWithoutThreadFusion,
  kSeparate,  ///< One for each Operation. Only these touch the `spare` arguments.
};

template <class Stream>
struct Pipelines {
  template <class T>
  using View = const lf::View<T>&;

  static void mul_add_mul_add(Stream stream, Passes passes, View<float> x, View<float> out);
  static void normalize(Stream stream, Passes passes, View<Rgb> x, View<FloatRgb> out);
  /// Adds 50.
  static void saturating_add(Stream stream, Passes passes, View<uint8_t> x, View<int16_t> spare,
                             View<uint8_t> out);
  /// The boxes are all as large as the planes of `spare_crops`.
  static void crop_resize_normalize(Stream stream, Passes passes, View<Rgb> image,
                                    std::span<const lf::Box> boxes, View<Rgb> spare_crops,
                                    View<FloatRgb> spare_resized, View<float> out);
  /// Doubles each plane, as a batch that starts with the second. Apart, each plane is a pass.
  static void circular_batch(Stream stream, Passes passes, View<float> planes, View<float> out);
  static void dequantized_rms_norm(Stream stream, Passes passes, View<lf::e4m3> codes, View<float> scales,
                                   View<lf::bf16> weight, View<float> spare, View<lf::bf16> out);
};

}  // namespace bench
