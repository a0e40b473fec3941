#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>
#include <lanefuse/backends/cuda/gemm/own_codes.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// The GEMM for a few tokens of halves and quantised weights, where decoding must keep up with memory. Each
// warp decodes its own lines into registers: 16, or with kHalves = 1 just 8, so that few lines still fill the
// GPU.

namespace lanefuse::detail::cuda::streaming_codes {

inline constexpr int kThreads = kWarpgroupThreads;
inline constexpr int kParts = 4;
inline constexpr int kDepth = kParts * kLineElements<bf16>;  // Of a stage.
inline constexpr int kMostTokens = 16;

template <int kHalves>
struct Shape {
  static constexpr int kLines = kThreads / kWarpSize * 8 * kHalves;
  static constexpr int kStages = 6 / kHalves;

  /// The codes, and then the tokens.
  static LF_FN uint32_t stage_bytes(int code_bits, uint32_t tokens) {
    return kLines * kDepth * code_bits / 8 + tokens * kParts * kLineBytes;
  }
  static LF_DEVICE int own_line(int half) {
    return static_cast<int>(threadIdx.x / kWarpSize * 8 * kHalves + own_lane() / 4) + 8 * half;
  }
};

/// For each eight tokens, in the layout of mma.sync.
using Sums = float[kMostTokens / 8][4];

template <int kHalves, class T, class AnyFormat, class Decoding>
LF_DEVICE void multiply(const CodedFactors<T, AnyFormat>& factors, const Decoding& decoder,
                        const GemmTile& tile, Shared first, uint32_t stage_bytes, Sums& sums) {
  using Own = Shape<kHalves>;
  constexpr int kCodeParts = kDepth * Decoding::kCodeBits / 8 / kLineBytes;
  constexpr uint32_t kCodeBytes = Own::kLines * kCodeParts * kLineBytes;
  const auto line_of = [&](int i) { return factors.line(tile.column, Own::kLines, i); };
  const Loader<uint8_t, Grain::kAlongK, Own::kLines, kCodeParts, kThreads> codes(
      factors.coded.bytes, factors.depth / 8 * Decoding::kCodeBits, Own::kLines + kThreads,
      [&](int i) { return line_of(i) >= 0 ? factors.coded.bytes.row(line_of(i), tile.group) : nullptr; });
  const Loader<T, Grain::kAlongK, kMostTokens, kParts, kThreads> tokens(
      factors.rows, factors.depth, tile.rows.size, [&](int i) { return factors.row(tile.rows.start + i); });
  const auto load = [&](Shared stage, int k) {
    if (k < factors.depth) {
      codes.load(stage, k / 8 * Decoding::kCodeBits);
      tokens.load(stage + kCodeBytes, k);
    }
    cute::cp_async_fence();
  };
  OwnScales<Decoding, kHalves, kDepth> scales(decoder, factors, tile.group,
                                              [&](int half) { return line_of(Own::own_line(half)); });
#pragma unroll 1
  for (int stage = 0; stage < Own::kStages - 1; ++stage) load(first + stage * stage_bytes, stage * kDepth);

  const uint32_t own_codes = swizzled<kCodeParts>(Own::own_line(0), 0);
  const auto own_tokens = [&](uint32_t eight) {
    return kCodeBytes +
           swizzled<kParts>(::min(8 * eight + own_lane() % 8, tile.rows.size - 1), own_lane() / 8);
  };
  const bool has_second_eight = Warp{}.from_lane(tile.rows.size, 0) > 8;
  const Shared last = first + (Own::kStages - 1) * stage_bytes;
  Shared used = last;
#pragma unroll 1
  for (int k = 0; k < factors.depth; k += kDepth) {
    scales.advance();
    cute::cp_async_wait<Own::kStages - 2>();
    __syncthreads();
    load(used, k + (Own::kStages - 1) * kDepth);
    used = used == last ? first : used + stage_bytes;
    const auto add_stage = [&](auto eights) {
#pragma unroll
      for (int x = 0; x < kDepth; x += 32) {
        uint32_t weights[8] = {};
#pragma unroll
        for (int half = 0; half < kHalves; ++half)
          decode_line<2>(weights + half, decoder, scales, half, used + own_codes,
                         8 * half * kCodeParts * kLineBytes, x);
#pragma unroll
        for (int eight = 0; eight < eights; ++eight) {
          const uint4 two = load_matrices(((used + own_tokens(eight)) ^ x % kLineElements<T> * sizeof(T)) +
                                          x / kLineElements<T> * kLineBytes);
          multiply_in_warp<T>(sums[eight], {weights[0], weights[1], weights[2], weights[3]}, {two.x, two.y});
          multiply_in_warp<T>(sums[eight], {weights[4], weights[5], weights[6], weights[7]}, {two.z, two.w});
        }
      }
    };
    has_second_eight ? add_stage(std::integral_constant<int, 2>{})
                     : add_stage(std::integral_constant<int, 1>{});
  }
}

template <int kHalves, class Operands, class Epilogue>
__global__ void __launch_bounds__(kThreads, 4)
    gemm_kernel(const __grid_constant__ Operands factors, const __grid_constant__ Epilogue epilogue,
                const __grid_constant__ Tiles tiles) {
  using Own = Shape<kHalves>;
  extern __shared__ __align__(128) uint4 streaming_memory[];
  auto* const turned = reinterpret_cast<float*>(streaming_memory);  // By token and by line.
  warm_up(factors);
  warm_up(epilogue);
  wait_for_earlier_kernels();
  const TileFinder finder(factors.groups, tiles);
  for (uint32_t index = blockIdx.x;; index += gridDim.x) {
    const GemmTile tile = finder[index];
    if (tile.rows.size == 0) return;
    Sums sums = {};
    with_decoder<typename Operands::Element>(factors.coded, [&](const auto& decoder) {
      multiply<kHalves>(factors, decoder, tile, shared_address(streaming_memory),
                        Own::stage_bytes(decoder.kCodeBits, tiles.blocking.most), sums);
    });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kMostTokens / 2; ++i) {
      const uint32_t token = i / 4 * 8 + own_lane() % 4 * 2 + i % 2;
      if (i / 2 % 2 < kHalves) turned[token * Own::kLines + Own::own_line(i / 2 % 2)] = sums[i / 4][i % 4];
    }
    __syncthreads();
    finish_turned<Own::kLines>(epilogue, factors, tile, turned);
    __syncthreads();
  }
}

template <class T, class AnyFormat>
bool can_run(const CodedFactors<T, AnyFormat>& factors) {
  return has_regular_codes(factors) && grain_of(factors.rows, factors.depth) == Grain::kAlongK;
}

/// Whether it measured no slower than the other kernels.
template <class T>
bool suits(const Factors<T>& factors, bool has_hopper) {
  const RowGroups& groups = factors.groups;
  if (!has_hopper) return groups.height <= 4 * kMostTokens * groups.count;
  if (!groups.is_dense()) return groups.height <= kMostTokens / 2 * groups.count;
  return groups.height <= (factors.lines <= kLinesToFillWarps ? 2 : 1) * kMostTokens;
}

template <int kHalves, class Operands, class Epilogue>
void run(CudaStream stream, const Operands& factors, const Epilogue& epilogue) {
  using Own = Shape<kHalves>;
  const RowGroups& groups = factors.groups;
  const int most = groups.is_dense() || groups.height > 4 * groups.count ? kMostTokens : kMostTokens / 2;
  const auto tokens =
      static_cast<uint32_t>(std::clamp(std::min(groups.height, factors.source_rows), 1, most));
  const Tiles tiles = tiles_of(factors, {{tokens, 1}, Own::kLines / Epilogue::kSums});
  const Block block{kThreads, size_t{Own::kStages} * Own::stage_bytes(factors.coded.code_bits, tokens), 1,
                    size_t{Own::kStages} * Own::stage_bytes(8, kMostTokens)};
  launch_tiles<gemm_kernel<kHalves, Operands, Epilogue>>(stream, tiles, block, kMostStreamingBlocks, factors,
                                                         epilogue);
}

template <class Operands, class Epilogue>
void run_in_best_shape(CudaStream stream, const Operands& factors, const Epilogue& epilogue) {
  const RowGroups& groups = factors.groups;
  const int64_t blocks =
      std::max(std::min(groups.count, groups.height), ceil_div(groups.height, kMostTokens));
  blocks* factors.lines <= kLinesToFillWarps ? run<1>(stream, factors, epilogue)
                                             : run<2>(stream, factors, epilogue);
}

}  // namespace lanefuse::detail::cuda::streaming_codes
