#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>
#include <lanefuse/backends/cuda/gemm/pipeline.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// The GEMM for sm_80, and on every GPU for f32 and for any strides. A tile is 128 lines of weights by up to
// 128 tokens, whose batches two warpgroups take in turns.

namespace lanefuse::detail::cuda::general {

inline constexpr int kThreads = 2 * kWarpgroupThreads;
inline constexpr int kLines = kWarpgroupLines;  // Of each operand.
inline constexpr int kTokenStep = 2 * kBatchTokens;
inline constexpr int kBatches = kLines / kTokenStep;

/// f32 has an SM to itself, and so more room and nothing else to do at a barrier.
template <class T>
inline constexpr int kParts = HalfFloat<T> ? 1 : 2;

template <class T>
using Stages = Pipeline<kLines, kLines, kParts<T>, kThreads>;

LF_DEVICE uint32_t first_line() { return threadIdx.x % kWarpgroupThreads / kWarpSize * 16; }
LF_DEVICE uint32_t first_token() { return threadIdx.x / kWarpgroupThreads * kBatchTokens; }

/// The lane whose Fragments a thread has. For f32, neighbouring threads share each load, which halves its
/// time.
template <class T>
LF_DEVICE uint32_t fragment_lane() {
  const uint32_t lane = threadIdx.x % kWarpSize;
  return HalfFloat<T> ? lane : lane / 8 * 8 + lane % 2 * 4 + lane / 2 % 4;
}

template <HalfFloat T, bool kTransposed>
LF_DEVICE void multiply(Fragments<kBatches>& sums, Shared stage, int batches) {
  const uint32_t lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int chunk = 0; chunk < kLineChunks; chunk += 2) {
    const Shared own_weights = stage + swizzled(first_line() + lane % 16, chunk + lane / 16);
    const Shared own_tokens =
        stage + swizzled(kLines + first_token() + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
    const uint4 weights[2]{load_matrices<kTransposed>(own_weights),
                           load_matrices<kTransposed>(own_weights + kSlabLines * kLineBytes)};
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      if (batch >= batches) continue;
      const uint4 tokens = load_matrices(own_tokens + batch * kTokenStep * kLineBytes);
#pragma unroll
      for (int slab = 0; slab < 2; ++slab) {
        multiply_in_warp<T>(&sums[slab][8 * batch], weights[slab], {tokens.x, tokens.y});
        multiply_in_warp<T>(&sums[slab][8 * batch + 4], weights[slab], {tokens.z, tokens.w});
      }
    }
  }
}

/// Without tensor cores, whose TF32 keeps 10 bits. Each part of a stage is one chain.
template <int kUsed>
LF_DEVICE void add_chains(Fragments<kBatches>& sums, Shared stage) {
  const uint32_t lane = fragment_lane<float>();
  float chains[kUsed][4][4] = {};
#pragma unroll(kUsed == 4 ? 4 : 8)
  for (int chunk = 0; chunk < kLineChunks; ++chunk) {
    const Shared own_weights = stage + swizzled<2>(first_line() + lane / 4, chunk);
    uint4 weights[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      weights[i] = chunk_at(own_weights + (i / 2 * kSlabLines + i % 2 * 8) * 2 * kLineBytes);
#pragma unroll
    for (int batch = 0; batch < kUsed; ++batch) {
      uint4 tokens[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        tokens[i] = chunk_at(stage + swizzled<2>(kLines + first_token() + lane % 4 * 2 + i % 2, chunk) +
                             (batch * kTokenStep + i / 2 * 8) * 2 * kLineBytes);
      }
      extend_chains(chains[batch], weights, tokens);
    }
  }
#pragma unroll
  for (int i = 0; i < kUsed * 16; ++i) {
    const int w = i / 4 % 4;
    const int t = i % 4;
    sums[w / 2][i / 16 * 8 + t / 2 * 4 + w % 2 * 2 + t % 2] += chains[i / 16][w][t];
  }
}

template <std::same_as<float> T, bool kTransposed>
LF_DEVICE void multiply(Fragments<kBatches>& sums, Shared stage, int batches) {
  if (batches == 0) return;
  with_constant<0, 3>(batches - 1, [&](auto doublings) {
#pragma unroll 1
    for (int part = 0; part < kParts<T>; ++part)
      add_chains<1 << doublings.value>(sums, stage + part * kLineBytes);
  });
}

/// f32 needs the registers of two blocks to keep its loads ahead.
template <class Operands, class Epilogue, class T = Operands::Element>
__global__ void __launch_bounds__(kThreads, HalfFloat<T> ? 2 : 1)
    gemm_kernel(const __grid_constant__ Operands factors, const __grid_constant__ Epilogue epilogue,
                const __grid_constant__ Tiles tiles) {
  extern __shared__ __align__(128) uint4 general_memory[];
  const auto warpgroup = static_cast<int>(threadIdx.x / kWarpgroupThreads);
  // Not one for each warpgroup: racecheck then misses the block's barriers, in users' ops too.
  const Crew crew{0, kThreads};
  wait_for_earlier_kernels();
  const TileFinder finder(factors.groups, tiles);
  for (uint32_t index = blockIdx.x;; index += gridDim.x) {
    const GemmTile tile = finder[index];
    if (tile.rows.size == 0) return;
    const int batches = (tile.rows.size - static_cast<int>(first_token()) + kTokenStep - 1) / kTokenStep;
    Fragments<kBatches> sums = {};
    Stages<T>{shared_address(general_memory), 2 * Stages<T>::kWeightBytes, !HalfFloat<T> && warpgroup == 1}
        .run(factors, tile, [&](Shared stage, auto is_transposed) {
          multiply<T, is_transposed.value>(sums, stage, batches);
        });
    restore<kBatches>(sums, find_line_factors<4>(factors, tile.group, [&](int i) {
                        return factors.line(tile.column, kLines, fragment_line(i));
                      }));
    store_fragments<kBatches>(
        epilogue, factors, sums,
        {tile, kLines, static_cast<int>(first_token()), kTokenStep, crew, fragment_lane<T>()},
        reinterpret_cast<Staging*>(general_memory)[warpgroup]);
    __syncthreads();
  }
}

/// The tokens in a tile: as many as leave few SMs idle.
template <class T>
int tokens_for(const Factors<T>& factors, int multiprocessors) {
  if (!factors.groups.is_dense()) return kLines;
  const auto time = [&](int tokens) {
    const int64_t tiles = int64_t{ceil_div(factors.groups.height, tokens)} * ceil_div(factors.lines, kLines);
    return ceil_div(tiles, multiprocessors) * (tokens + kBatchTokens);
  };
  return std::ranges::min({kLines, kLines / 2, kLines / 4}, {}, time);
}

template <class Operands, class Epilogue>
void run(CudaStream stream, const Operands& factors, const Epilogue& epilogue, int tokens) {
  constexpr auto kKernel = gemm_kernel<Operands, Epilogue>;
  const Block block{kThreads, size_t{kStages} * 2 * Stages<typename Operands::Element>::kWeightBytes};
  const TileShape shape{{static_cast<uint32_t>(tokens), kBatchTokens}, kLines / Epilogue::kSums};
  launch_tiles<kKernel>(stream, tiles_of(factors, shape), block, resident_blocks<kKernel>(stream, block),
                        factors, epilogue);
}

}  // namespace lanefuse::detail::cuda::general
