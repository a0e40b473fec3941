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

template <NarrowFloat T>
using CutlassType =
    std::conditional_t<std::same_as<T, bf16>, cutlass::bfloat16_t,
                       std::conditional_t<std::same_as<T, fp16>, cutlass::half_t, cutlass::float_e4m3_t>>;

/// 16 rows of weights times 8 tokens, over 16 columns.
template <HalfFloat T>
LF_DEVICE void multiply_in_warp(float* sums, uint4 weights, uint2 tokens) {
  using Mma = std::conditional_t<std::same_as<T, bf16>, cute::SM80_16x8x16_F32BF16BF16F32_TN,
                                 cute::SM80_16x8x16_F32F16F16F32_TN>;
  Mma::fma(sums[0], sums[1], sums[2], sums[3], weights.x, weights.y, weights.z, weights.w, tokens.x, tokens.y,
           sums[0], sums[1], sums[2], sums[3]);
}

/// An address in shared memory. Unlike a pointer, it needs no conversion at each use.
using Shared = uint32_t;

LF_DEVICE Shared shared_address(const void* pointer) { return cute::cast_smem_ptr_to_uint(pointer); }

/// Four 8 by 8 matrices of halves. Each lane names one line of them.
template <bool kTransposed = false>
LF_DEVICE uint4 load_matrices(Shared line) {
  uint4 words;
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(line));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                 : "r"(line));
  }
  return words;
}

LF_DEVICE uint4& chunk_at(Shared address) { return *static_cast<uint4*>(__cvta_shared_to_generic(address)); }

/// Starts a chunk or a float on its way to shared memory, or zeros if it doesn't exist.
template <int kBytes = kChunkBytes>
LF_DEVICE void copy_async(Shared to, const void* from, bool exists) {
  if constexpr (kBytes == kChunkBytes) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
                 "r"(exists ? 16 : 0));
  } else {
    asm volatile("cp.async.ca.shared.global.L2::128B [%0], [%1], 4, %2;" ::"r"(to), "l"(from),
                 "r"(exists ? 4 : 0));
  }
}

/// Marks weights that pass through L2 just once. They then don't evict what a model's small kernels need.
struct ReadOnce {
  uint64_t policy = 0;

  LF_DEVICE ReadOnce() { asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy)); }

  /// Each address must come from this, plus a constant. ptxas would else keep part of it in a uniform
  /// register, and with a policy it then makes an illegal instruction.
  static LF_DEVICE Shared in_one_register(Shared address) {
    asm("min.u32 %0, %0, 0xfffffff0;" : "+r"(address));
    return address;
  }
};

LF_DEVICE void copy_async(Shared to, const void* from, bool exists, ReadOnce once) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::128B [%0], [%1], 16, %2, %3;" ::"r"(to),
               "l"(from), "r"(exists ? 16 : 0), "l"(once.policy));
}

}  // namespace lanefuse::detail::cuda
