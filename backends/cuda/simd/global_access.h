#pragma once

#include <lanefuse/backends/cuda/reduce/team.h>

// The 128-bit accesses to global memory.

namespace lanefuse::detail::cuda {

inline constexpr size_t kChunkBytes = sizeof(uint4);

/// Predicated, not branched around, so that a thread's loads are all in flight before it uses the first.
LF_DEVICE uint4 load_128(const void* from, bool exists) {
  uint4 bits{};
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %5, 0; @p ld.global.v4.b32 {%0, %1, %2, %3}, [%4]; }"
               : "+r"(bits.x), "+r"(bits.y), "+r"(bits.z), "+r"(bits.w)
               : "l"(from), "r"(int{exists})
               : "memory");
  return bits;
}

LF_DEVICE void store_128(void* to, uint4 bits) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(to), "r"(bits.x), "r"(bits.y), "r"(bits.z),
               "r"(bits.w)
               : "memory");
}

LF_DEVICE void prefetch_to_l2(const void* address, bool exists = true) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p prefetch.global.L2 [%0]; }" ::"l"(address),
               "r"(int{exists}));
}

/// Whole chunks. Before sm_90 it does nothing.
LF_DEVICE void prefetch_run_to_l2([[maybe_unused]] const void* first, [[maybe_unused]] unsigned bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

/// The dynamic shared memory for store_chunks(), in a block whose largest store is `pack_bytes` a thread. It
/// is 0 if that would leave room for too few blocks.
inline size_t staging_bytes(size_t pack_bytes, dim3 block) {
  constexpr size_t kMost = 40 * 1024;
  const size_t bytes = pack_bytes * block.x * block.y;
  return pack_bytes > kChunkBytes && bytes <= kMost ? bytes : 0;
}

/// Stores one thread's neighbouring chunks. If each thread stored its own, every instruction would write half
/// sectors all over, which measured up to five times slower. So threads whose addresses follow each other
/// first trade chunks in shared memory. kRoom is the number of chunks that each has there.
template <size_t kRoom, size_t kCount>
LF_DEVICE void store_chunks(uint4* to, const std::array<uint4, kCount>& chunks) {
  if constexpr (kCount > 1 && kRoom > 1) {
    extern __shared__ uint4 staging[];
    unsigned staging_size = 0;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(staging_size));
    const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
    const unsigned lane = thread % kWarpSize;
    uint4* const first = to - lane * kCount;
    const unsigned active = __activemask();
    int same_first = 0;
    __match_all_sync(active, reinterpret_cast<unsigned long long>(first), &same_first);
    const bool from_lane_0 = (active & (active + 1)) == 0;
    if (staging_size > 0 && from_lane_0 && same_first != 0) {
      // An even count would put a quarter warp's chunks in the same banks.
      const auto place = [&](unsigned chunk) {
        return &staging[(thread - lane) * kRoom + (kCount % 2 == 0 ? chunk ^ (chunk >> 3 & 7) : chunk)];
      };
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) *place(lane * kCount + i) = chunks[i];
      __syncwarp(active);
      const unsigned lanes = __popc(active);
#pragma unroll
      for (unsigned i = 0; i < kCount; ++i) store_128(first + i * lanes + lane, *place(i * lanes + lane));
      __syncwarp(active);
      return;
    }
  }
#pragma unroll
  for (size_t i = 0; i < kCount; ++i) store_128(to + i, chunks[i]);
}

/// The 16 bytes that start `skipped` bytes into two chunks. It shifts in steps, since registers can't be
/// indexed.
LF_DEVICE uint4 spliced(uint4 first, uint4 second, unsigned skipped) {
  uint32_t words[]{first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
#pragma unroll
  for (int step = 2; step > 0; --step) {
#pragma unroll
    for (int i = 0; i < 4 + step; ++i) words[i] = (skipped & 4 * step) != 0 ? words[i + step] : words[i];
  }
  const auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], 8 * skipped); };
  return {word(0), word(1), word(2), word(3)};
}

/// Stores a chunk at a misaligned address. L2 takes as long for one element as for a whole sector, so a
/// thread joins its last bytes to its neighbour's first. `store_if(wanted)` stores the elements at the
/// offsets wanted.
template <class StoreIf>
LF_DEVICE void store_misaligned(void* to, uint4 chunk, const StoreIf& store_if) {
  const unsigned active = __activemask();
  const unsigned lane = (threadIdx.y * blockDim.x + threadIdx.x) % kWarpSize;
  const auto of_next_lane = [&](auto value) { return __shfl_down_sync(active, value, 1); };
  const auto address = reinterpret_cast<unsigned long long>(to);
  const bool follows = of_next_lane(address) == address + kChunkBytes;
  const bool joins = follows && (active >> lane & 2) != 0;
  const bool is_joined = (__ballot_sync(active, joins) << 1 >> lane & 1) != 0;
  const uint4 next{of_next_lane(chunk.x), of_next_lane(chunk.y), of_next_lane(chunk.z),
                   of_next_lane(chunk.w)};
  const unsigned head = -address % kChunkBytes;
  if (joins) store_128(static_cast<std::byte*>(to) + head, spliced(chunk, next, head));
  const unsigned head_bytes = (1U << head) - 1;
  const unsigned left_over = (is_joined ? 0 : head_bytes) | (joins ? 0 : ~head_bytes);
  store_if([&](size_t offset) { return (left_over >> offset & 1) != 0; });
  __syncwarp(active);  // A thread may come back to elements that its neighbour has stored.
}

}  // namespace lanefuse::detail::cuda
