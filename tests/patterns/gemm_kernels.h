#pragma once

#include <lanefuse/core/execution_model/gemm/execute_gemm.h>

#include "../kernel_support.h"

struct EpilogueViews {
  lf::View<const float> scale;
  lf::View<const lf::fp16> bias;
  lf::View<const float> residual;
  lf::View<float> unrounded;
  lf::View<lf::fp16> out;
};

/// GEMMs as a user would write them.
template <class Stream>
struct GemmKernels {
  /// gate - 2 * up, kept as floats.
  static void difference(Stream stream, const lf::GroupedGemm<lf::bf16>& gemm, const Out<float>& out);
  /// Each sum's remainder by 7, from a table. It is written through a wrapper, with the rows in reverse.
  static void remainders(Stream stream, lf::TF fusion, const lf::GroupedGemm<float>& gemm,
                         const Out<uint8_t>& out);
  /// (sum * scale + bias) + 2 * residual, negated if asked, and kept both as floats and as halves.
  template <class Gemm>
  static void with_reads(Stream stream, const Gemm& gemm, const EpilogueViews& views, bool negates);
  /// Blocks of 64 by 2 weights have a scale. A level is code² − 3, for codes of 4 bits.
  static void own_format(Stream stream, const lf::View<const lf::bf16>& rows, const lf::ConstAnyView& codes,
                         const lf::ConstAnyView& scales, const Out<float>& out);
  /// Here a level is a signed byte, and a scale is 2^−30 over the stored one.
  static void own_format(Stream stream, const lf::View<const lf::fp16>& rows, const lf::ConstAnyView& codes,
                         const lf::ConstAnyView& scales, const Out<float>& out);
};

template <class Stream>
GemmKernels<Stream> gemm_kernels(Stream /*stream*/) {
  return {};
}
