#pragma once

#include <lanefuse/backends/cuda/gemm/tiles.h>
#include <lanefuse/backends/cuda/simd/simd.h>

// The GEMM for a few tokens, where only the weights' bandwidth counts. A tile is just 16 rows of weights by 8
// tokens, so that even one token's experts fill every SM, and a block's warps split its columns.

namespace lanefuse::detail::cuda::streaming {

inline constexpr int kWarps = 4;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kWeightLines = 16;
inline constexpr int kTokens = 8;
inline constexpr int kStages = 2;

/// Up to this many rows in all, it measured no slower than large tiles.
inline int most_rows(int groups) { return std::max(64, 2 * groups); }

template <class Epilogue>
LF_FN TileShape tile_shape() {
  return {{kTokens, kTokens}, kWeightLines / Epilogue::kSums};
}

/// One warp's. Loads into registers would wait for room in L1, of which the kernels around this leave little.
using Stage = uint4[(kWeightLines + kTokens) * kLineChunks];

/// This warp's part of the sums: for weights lane / 4 and 8 more, each with token lane % 4 * 2 and the next.
template <int kSums, class T>
LF_DEVICE float4 partial_sums(const Factors<T>& factors, const GemmTile& tile, Stage (&stages)[kStages]) {
  constexpr int kLinesAtOnce = kWarpSize / kLineChunks;
  constexpr int kLoads = (kWeightLines + kTokens) / kLinesAtOnce;
  const int lane = Warp{}.lane();
  const auto line = [&](int i) { return i * kLinesAtOnce + lane / kLineChunks; };
  const T* rows[kLoads];
#pragma unroll
  for (int i = 0; i < kLoads; ++i) {
    const int token = line(i) - kWeightLines;
    rows[i] = i * kLinesAtOnce < kWeightLines ? weights_for<kSums>(factors, tile, line(i))
              : token < tile.rows.size        ? factors.row(tile.rows.start + token)
                                              : nullptr;
  }
  const int steps = ceil_div(factors.depth, kWarps * kLineElements<T>);
  float sums[4] = {};
#pragma unroll 1
  for (int step = 1 - kStages; step < steps; ++step) {
    if (const int ahead = step + kStages - 1; ahead < steps) {
      const int x =
          ahead * kWarps * kLineElements<T> +
          static_cast<int>(threadIdx.x / kWarpSize * kLineChunks + lane % kLineChunks) * kChunkElements<T>;
#pragma unroll
      for (int i = 0; i < kLoads; ++i) {
        copy_async(stages[ahead % kStages][swizzled(line(i), lane % kLineChunks)], rows[i] + x,
                   rows[i] != nullptr && x < factors.depth);
      }
    }
    cute::cp_async_fence();
    if (step < 0) continue;
    cute::cp_async_wait<kStages - 1>();
    __syncwarp();
    const Stage& stage = stages[step % kStages];
#pragma unroll
    for (int chunk = 0; chunk < kLineChunks; chunk += 4) {
      const uint4 tokens = load_matrices(stage[swizzled(kWeightLines + lane % 8, chunk + lane / 8)]);
      multiply_in_warp<T>(sums, load_matrices(stage[swizzled(lane % 16, chunk + lane / 16)]),
                          {tokens.x, tokens.y});
      multiply_in_warp<T>(sums, load_matrices(stage[swizzled(lane % 16, chunk + 2 + lane / 16)]),
                          {tokens.z, tokens.w});
    }
    __syncwarp();
  }
  return {sums[0], sums[1], sums[2], sums[3]};
}

template <class T, class Epilogue>
__global__ void __launch_bounds__(kThreads)
    gemm_kernel(const __grid_constant__ Factors<T> factors, const __grid_constant__ Epilogue epilogue,
                TileCounts counts) {
  __shared__ Stage stages[kWarps][kStages];
  __shared__ float4 parts[kWarps][kWarpSize];
  warm_up(factors);
  warm_up(epilogue);
  wait_for_earlier_kernels();
  const TileFinder tiles(factors.groups, tile_shape<Epilogue>(), counts);
  for (uint32_t index = blockIdx.x;; index += gridDim.x) {
    const GemmTile tile = tiles[index];
    if (tile.rows.size == 0) return;
    const float4 own = partial_sums<Epilogue::kSums>(factors, tile, stages[threadIdx.x / kWarpSize]);
    __syncthreads();
    parts[threadIdx.x / kWarpSize][Warp{}.lane()] = own;
    __syncthreads();

    // A thread for each element of the result.
    constexpr int kColumns = kWeightLines / Epilogue::kSums;
    const auto x = static_cast<int>(threadIdx.x % kColumns);
    const auto y = static_cast<int>(threadIdx.x / kColumns);
    if (y >= tile.rows.size || tile.column + x >= factors.width) continue;
    const auto sum = [&](int i) {
      float total = 0;
#pragma unroll
      for (const auto& warp : parts)
        total += reinterpret_cast<const float*>(&warp[i % 8 * 4 + y / 2])[i / 8 * 2 + y % 2];
      return Registers<float, 1>{total};
    };
    const auto result = with_indices<Epilogue::kSums>([&](auto... half) {
      return epilogue.finish(Slot<Simd<1>, true>{{}, 0, 0, 1}, sum(x + 8 * half)...);
    });
    epilogue.writer({tile.column + x, tile.rows.start + y}).put(0, result[0]);
  }
}

template <class T, class Epilogue>
void run(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
  launch_tiles<gemm_kernel<T, Epilogue>>(stream, tile_counts(factors, tile_shape<Epilogue>()), {kThreads},
                                         factors, epilogue);
}

}  // namespace lanefuse::detail::cuda::streaming
