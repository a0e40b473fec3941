#pragma once

#include <lanefuse/backends/cuda/simd/simd.h>

// Even a few registers spilled to global memory cost a kernel up to a quarter of its speed.

namespace lanefuse::detail::cuda {

// It takes CUDA 13, and a kernel that is optimised as a whole.
#if CUDART_VERSION >= 13000 && !defined(__CUDACC_RDC__) && !defined(__CUDACC_EWP__) && \
    !defined(__CUDACC_DEBUG__) && !defined(LANEFUSE_DETAIL_DRAFT_KERNELS)
inline constexpr bool kCanSpillToShared = true;
#else
inline constexpr bool kCanSpillToShared = false;
#endif

/// Not beside the dynamic shared memory in which stores are staged.
template <class Tile>
inline constexpr bool kMaySpillToShared = kCanSpillToShared && Tile::Simd::kLargestStore <= kChunkBytes;

/// Lets the calling kernel keep up to 19 more registers in shared memory. A block of any size takes the room
/// for as many threads as the kernel's bounds allow.
LF_DEVICE void spill_to_shared_memory() { asm volatile(".pragma \"enable_smem_spilling\";"); }

/// What a thread still has in global memory.
template <auto kKernel>
int spilled_bytes(CudaStream stream) {
  return once_per_device(stream, [] { return static_cast<int>(attributes_of<kKernel>().localSizeBytes); });
}

/// The primitives for a tile that has no room to hold its halves as floats. They are widened for each use.
template <class Plain>
struct Compact : Plain {
  template <class To, class From, int kCount>
  static LF_DEVICE auto convert(Registers<From, kCount> pack) {
    if constexpr (HalfFloat<From> && !std::same_as<To, From>) {
#pragma unroll
      for (uint32_t& word : pack.words) asm volatile("" : "+r"(word));  // Or nvcc reuses the last result.
    }
    return Plain::template convert<To>(pack);
  }
};

}  // namespace lanefuse::detail::cuda
