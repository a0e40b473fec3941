#pragma once

// The parts of CUTLASS that the GEMMs use: CuTe's instructions and the barriers that go with them.

// Hopper's shapes for every multiple of 8 rows.
#ifndef CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED
#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED
#endif

// clang-format off: these headers depend on their order.
#include <cute/arch/mma_sm90.hpp>
#include <cute/arch/mma_sm80.hpp>
#include <cute/arch/cluster_sm90.hpp>
#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/copy_sm80.hpp>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/layout.hpp>
#include <cutlass/arch/barrier.h>
#include <cutlass/arch/reg_reconfig.h>
#include <cutlass/cuda_host_adapter.hpp>
// clang-format on

#include <lanefuse/backends/cuda/simd/global_access.h>
#include <lanefuse/core/data/dtype.h>

namespace lanefuse::detail::cuda {

template <HalfFloat T>
using CutlassType = std::conditional_t<std::same_as<T, bf16>, cutlass::bfloat16_t, cutlass::half_t>;

/// 16 rows of weights times 8 tokens, over 16 columns.
template <HalfFloat T>
LF_DEVICE void multiply_in_warp(float* sums, uint4 weights, uint2 tokens) {
  using Mma = std::conditional_t<std::same_as<T, bf16>, cute::SM80_16x8x16_F32BF16BF16F32_TN,
                                 cute::SM80_16x8x16_F32F16F16F32_TN>;
  Mma::fma(sums[0], sums[1], sums[2], sums[3], weights.x, weights.y, weights.z, weights.w, tokens.x, tokens.y,
           sums[0], sums[1], sums[2], sums[3]);
}

/// Four 8 by 8 matrices of halves. Each lane names one line of them.
LF_DEVICE uint4 load_matrices(const uint4& line) {
  uint4 words;
  cute::SM75_U32x4_LDSM_N::copy(reinterpret_cast<const cute::uint128_t&>(line), words.x, words.y, words.z,
                                words.w);
  return words;
}

/// Starts a chunk on its way to shared memory, or zeros if it doesn't exist.
LF_DEVICE void copy_async(uint4& to, const void* from, bool exists) {
  cute::SM80_CP_ASYNC_CACHEGLOBAL_ZFILL<uint4>::copy(*static_cast<const uint4*>(from), to, exists);
}

}  // namespace lanefuse::detail::cuda
