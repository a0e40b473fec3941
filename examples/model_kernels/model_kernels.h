#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace model_kernels {

namespace lf = lanefuse;
using lf::bf16;
template <class T>
using In = lf::View<const T>;
template <class T>
using Out = lf::View<T>;
using Rgb = lf::Pixel<uint8_t, 3>;

/// Kernels that models need, each written the plain way. Call them as On<decltype(stream)>::name(stream,
/// ...).
template <class Stream>
struct On {
  /// (code - 8) · scale, for codes [N, K / 8] and a scale for each 32 columns.
  static void unpack_int4(Stream stream, In<int32_t> codes, In<bf16> scales, Out<bf16> weights);

  /// For codes [N, K / 2] and a power of two for each 32 columns.
  static void unpack_mxfp4(Stream stream, In<uint8_t> codes, In<uint8_t> scales, Out<bf16> weights);

  /// The gradients of rms_norm(x, weight). The scratch has lf::column_total_scratch_bytes<float>(x.extent()).
  static void rms_norm_backward(Stream stream, lf::Scratch scratch, In<bf16> x, In<bf16> weight, In<bf16> dy,
                                Out<bf16> dx, Out<float> dweight);

  static void transpose(Stream stream, In<float> x, Out<float> y);

  /// From [batch, C, H, W] to [batch, H, W, C].
  static void to_channels_last(Stream stream, In<bf16> x, Out<bf16> y);

  /// `matrix` takes the output's pixels to the image's. What lies outside that is grey.
  static void warp(Stream stream, In<Rgb> image, const std::array<float, 6>& matrix,
                   Out<lf::Pixel<float, 3>> out);
};

}  // namespace model_kernels
