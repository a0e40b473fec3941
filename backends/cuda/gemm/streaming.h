#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>
#include <lanefuse/backends/cuda/gemm/overlap.h>
#include <lanefuse/backends/cuda/gemm/pipeline.h>

// The GEMM for a few tokens, where only the weights' bandwidth counts. A tile is just 16 lines of weights, so
// that even one token fills every SM. All of a block's warps load, and each multiplies up to 8 tokens.

namespace lanefuse::detail::cuda::streaming {

inline constexpr int kThreads = kWarpgroupThreads;
inline constexpr int kLines = 16;
inline constexpr int kParts = 4;
inline constexpr int kMostTokens = 32;

/// Loads into registers would wait for room in L1, of which the kernels around this leave little.
using Stages = Pipeline<kLines, kMostTokens, kParts, kThreads>;

LF_FN uint32_t stage_bytes(uint32_t tokens) { return (kLines + tokens) * kParts * kLineBytes; }

/// One thread's sums, and where they go in a matrix of [token][line].
template <class T>
class Sums;

/// Lines lane / 4 and 8 more, each with two of the warp's tokens.
template <HalfFloat T>
class Sums<T> {
 public:
  LF_DEVICE explicit Sums(int tokens) : is_busy_(first_token() < tokens) {
    const uint32_t lane = threadIdx.x % kWarpSize;
    weights_ = swizzled<kParts>(lane % 16, lane / 16);
    tokens_ = swizzled<kParts>(kLines + ::min(first_token() + lane % 8, tokens - 1), lane / 8);
  }

  template <bool kTransposed>
  LF_DEVICE void add(Shared stage, std::bool_constant<kTransposed> /*weights*/) {
    if (!is_busy_) return;
    const auto at = [&](uint32_t first, uint32_t chunk) {
      return stage + (first ^ chunk % kLineChunks * 16) + chunk / kLineChunks * kLineBytes;
    };
#pragma unroll
    for (int chunk = 0; chunk < kParts * kLineChunks; chunk += 4) {
      const uint4 two = load_matrices(at(tokens_, chunk));
      multiply_in_warp<T>(sums_, load_matrices<kTransposed>(at(weights_, chunk)), {two.x, two.y});
      multiply_in_warp<T>(sums_, load_matrices<kTransposed>(at(weights_, chunk + 2)), {two.z, two.w});
    }
  }

  LF_DEVICE void store(float* to) const {
    const int lane = Warp{}.lane();
#pragma unroll
    for (int i = 0; i < 4; ++i)
      to[(first_token() + lane % 4 * 2 + i % 2) * kLines + i / 2 * 8 + lane / 4] = sums_[i];
  }

 private:
  /// An SM's blocks start with different warps, which have different tensor cores.
  static LF_DEVICE int first_token() {
    return static_cast<int>((threadIdx.x / kWarpSize + 1 + blockIdx.x / kMultiprocessors) % 4) * 8;
  }

  bool is_busy_;
  uint32_t weights_;
  uint32_t tokens_;
  float sums_[4] = {};
};

/// One line, with every eighth token. Neighbouring threads share each load, which halves its time.
template <>
class Sums<float> {
 public:
  LF_DEVICE explicit Sums(int tokens)
      : count_(static_cast<int>(1 - threadIdx.x / 64) * 4 < tokens ? ceil_div(tokens, 8) : 0) {
#pragma unroll
    for (int t = 0; t < 4; ++t)
      tokens_[t] = swizzled<kParts>(kLines + ::min(first_token() + 8 * t, tokens - 1), 0);
  }

  LF_DEVICE void add(Shared stage, std::false_type /*is_transposed*/) {
    if (count_ > 0)
      with_constant<0, 3>(count_ - 1, [&](auto doublings) { add_for<1 << doublings.value>(stage); });
  }

  LF_DEVICE void store(float* to) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) to[(first_token() + 8 * i) * kLines + line()] = sums_[i];
  }

 private:
  static LF_DEVICE int line() { return static_cast<int>(threadIdx.x % 2 + threadIdx.x / 8 % 8 * 2); }
  static LF_DEVICE int first_token() {
    return static_cast<int>(threadIdx.x / 2 % 4 + (1 - threadIdx.x / 64) * 4);
  }

  /// Each part of a line is a chain. They take turns, so that none waits for its last result.
  template <int kTokens>
  LF_DEVICE void add_for(Shared stage) {
    float chains[kParts][1][kTokens] = {};
#pragma unroll
    for (int i = 0; i < kParts * kLineChunks; ++i) {
      const auto chunk = [&](uint32_t first) {
        return chunk_at(stage + (first ^ i / kParts * 16) + i % kParts * kLineBytes);
      };
      uint4 own[kTokens];
#pragma unroll
      for (int t = 0; t < kTokens; ++t) own[t] = chunk(tokens_[t]);
      const uint4 weights[1]{chunk(swizzled<kParts>(line(), 0))};
      extend_chains(chains[i % kParts], weights, own);
    }
#pragma unroll
    for (int i = 0; i < kParts * kTokens; ++i) sums_[i % kTokens] += chains[i / kTokens][0][i % kTokens];
  }

  int count_;
  uint32_t tokens_[4];
  float sums_[4] = {};
};

template <class T>
inline constexpr int kBlocksOnAnSm = HalfFloat<T> ? 8 : 4;

template <class T, class Epilogue>
__global__ void __launch_bounds__(kThreads, kBlocksOnAnSm<T>)
    gemm_kernel(const __grid_constant__ Factors<T> factors, const __grid_constant__ Epilogue epilogue,
                const __grid_constant__ Overlap overlap, const __grid_constant__ Tiles tiles) {
  extern __shared__ __align__(128) uint4 streaming_memory[];
  overlap.prefetch<kLines>(factors, tiles);
  warm_up(factors);
  warm_up(epilogue);
  overlap.wait();
  const TileFinder finder(factors.groups, tiles);
  for (uint32_t index = blockIdx.x;; index += gridDim.x) {
    const GemmTile tile = finder[index];
    if (tile.rows.size == 0) return;
    Sums<T> sums(tile.rows.size);
    int done = 0;
    Stages{shared_address(streaming_memory), stage_bytes(tiles.blocking.most)}.run(
        factors, tile,
        [&](Shared stage, auto is_transposed) {
          sums.add(stage, is_transposed);
          overlap.after_stages(++done);
        },
        ReadOnce());
    sums.store(reinterpret_cast<float*>(streaming_memory));
    __syncthreads();
    finish_turned<kLines>(epilogue, factors, tile, reinterpret_cast<const float*>(streaming_memory));
    __syncthreads();
  }
}

/// Whether it measured no slower than the other kernels.
template <class T>
bool suits(const Factors<T>& factors, bool has_hopper) {
  const RowGroups& groups = factors.groups;
  const int64_t tiles = int64_t{ceil_div(groups.height, kMostTokens)} * ceil_div(factors.lines, kLines);
  if (!has_hopper)
    return groups.is_dense() ? groups.height <= kMostTokens || tiles <= kFewStreamingTiles
                             : groups.height <= std::max(64, 2 * groups.count);
  if (!groups.is_dense()) return groups.height <= 2 * groups.count && factors.gather.data != nullptr;
  const bool fills_hopper = factors.lines >= kLinesToFillHopper;
  return groups.height <= (!fills_hopper ? 16 : grain_of_weights(factors) == Grain::kAcross ? 0 : 8);
}

/// The most tokens in a tile.
template <class T>
int tokens_for(const Factors<T>& factors) {
  const RowGroups& groups = factors.groups;
  return std::clamp(std::min(groups.height, factors.source_rows), 1, groups.is_dense() ? kMostTokens : 8);
}

template <class T, class Epilogue>
void run(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue, int tokens) {
  const Tiles tiles = tiles_of(factors, {{static_cast<uint32_t>(tokens), 1}, kLines / Epilogue::kSums});
  const Block block{kThreads, size_t{kStages} * stage_bytes(tokens), 1,
                    size_t{kStages} * stage_bytes(kMostTokens)};
  const Overlap overlap(factors, tiles, factors.weights, factors.depth, kParts * kLineElements<T>,
                        kBlocksOnAnSm<T> * kMultiprocessors);
  // Blocks start as others end, which balances them. The cap is for groups, whose tiles may be far fewer.
  launch_tiles<gemm_kernel<T, Epilogue>>(stream, tiles, block, kMostStreamingBlocks, factors, epilogue,
                                         overlap);
}

}  // namespace lanefuse::detail::cuda::streaming
