#pragma once

#include <lanefuse/core/execution_model/gemm/execute_grouped_gemm.h>

#include "../kernel_support.h"

/// Grouped GEMMs as a user would write them.
template <class Stream>
struct GemmKernels {
  /// gate - 2 * up, kept as floats.
  static void difference(Stream stream, const lf::GroupedGemm<lf::bf16>& gemm, const Out<float>& out);
  /// Each sum's remainder by 7, from a table. It is written through a wrapper, with the rows in reverse.
  static void remainders(Stream stream, lf::TF fusion, const lf::GroupedGemm<float>& gemm,
                         const Out<uint8_t>& out);
};

template <class Stream>
GemmKernels<Stream> gemm_kernels(Stream /*stream*/) {
  return {};
}
