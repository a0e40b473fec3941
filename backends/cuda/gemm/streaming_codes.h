#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>
#include <lanefuse/backends/cuda/gemm/overlap.h>
#include <lanefuse/backends/cuda/gemm/own_codes.h>

// The GEMM for a few tokens of halves and quantised weights, where decoding must keep up with memory. Each
// warp of the second warpgroup decodes its own lines into registers: 16, or with kHalves = 1 just 8, so that
// few lines still fill the GPU. Its products are one chain, so the first warpgroup does all else: it loads,
// and prepares the scales.

namespace lanefuse::detail::cuda::streaming_codes {

inline constexpr int kThreads = 2 * kWarpgroupThreads;
inline constexpr int kParts = 4;
inline constexpr int kDepth = kParts * kLineElements<bf16>;  // Of a stage.
inline constexpr int kMostTokens = 16;

/// For each eight tokens, in the layout of mma.sync.
using Sums = float[kMostTokens / 8][4];

/// Shared memory holds the scales of two stages, and then a ring of stages.
template <int kHalves, class AnyFormat>
struct Shape {
  static constexpr int kLines = kWarpgroupThreads / kWarpSize * 8 * kHalves;
  static constexpr int kStages = kHalves == 1 ? 5 : 3;
  static constexpr int kBlocksOnAnSm = 2 * kHalves;
  static constexpr uint32_t kScaleBytes = staged_scale_bytes<AnyFormat>(kLines, kDepth);

  /// The codes, and then the tokens.
  static LF_FN constexpr uint32_t stage_bytes(int code_bits, uint32_t tokens) {
    return kLines * kDepth * code_bits / 8 + tokens * kParts * kLineBytes;
  }
  /// Two large ones hold enough. With three, fewer blocks would share an SM.
  static LF_FN int stages(uint32_t stage_bytes) {
    return kHalves == 2 && kStages * stage_bytes > 48 * 1024 ? 2 : kStages;
  }
  static size_t all_bytes(uint32_t stage_bytes) {
    return 2 * kScaleBytes + size_t{stage_bytes} * stages(stage_bytes);
  }
  static LF_DEVICE int own_line(int half) {
    return static_cast<int>(threadIdx.x % kWarpgroupThreads / kWarpSize * 8 * kHalves + own_lane() / 4) +
           8 * half;
  }
};

/// One tile's way through the ring. The two warpgroups meet once for each stage.
template <int kHalves, class T, class AnyFormat, class Decoding>
class Stream {
  using Own = Shape<kHalves, AnyFormat>;
  using Scales = StagedScales<Decoding, Own::kLines>;
  static constexpr int kCodeParts = kDepth * Decoding::kCodeBits / 8 / kLineBytes;
  static constexpr uint32_t kCodeBytes = Own::kLines * kCodeParts * kLineBytes;

 public:
  LF_DEVICE Stream(const CodedFactors<T, AnyFormat>& factors, const Decoding& decoder, const GemmTile& tile,
                   Shared memory, uint32_t most_tokens)
      : factors_(factors),
        decoder_(decoder),
        tile_(tile),
        memory_(memory),
        stage_bytes_(Own::stage_bytes(Decoding::kCodeBits, most_tokens)) {}

  LF_DEVICE void load(const Overlap& overlap, const auto& line_factors) {
    __builtin_assume(threadIdx.x < kWarpgroupThreads);
    const auto line_of = [&](int i) { return factors_.line(tile_.column, Own::kLines, i); };
    const Loader<uint8_t, Grain::kAlongK, Own::kLines, kCodeParts, kWarpgroupThreads> codes(
        factors_.coded.bytes, factors_.depth / 8 * Decoding::kCodeBits, Own::kLines + kThreads,
        [&](int i) { return line_of(i) >= 0 ? factors_.coded.bytes.row(line_of(i), tile_.group) : nullptr; });
    const Loader<T, Grain::kAlongK, kMostTokens, kParts, kWarpgroupThreads> tokens(
        factors_.rows, factors_.depth, tile_.rows.size,
        [&](int i) { return factors_.row(tile_.rows.start + i); });
    const ReadOnce once;
    const auto start = [&](Shared stage, int k) {
      if (k < factors_.depth) {
        codes.load(stage, k / 8 * Decoding::kCodeBits, once);
        tokens.load(stage + kCodeBytes, k);
      }
      cute::cp_async_fence();
    };
    overlap.wait();
    OwnScales<Decoding, kHalves, kDepth> scales(decoder_, factors_, tile_.group,
                                                [&](int half) { return line_of(Own::own_line(half)); });
#pragma unroll 1
    for (int stage = 0; stage < stages_ - 1; ++stage) start(first() + stage * stage_bytes_, stage * kDepth);
#pragma unroll
    for (int stage = 2; stage <= kStagesOfCodesAhead; stage += 2) scales.prefetch(stage);
#pragma unroll 1
    for (int k = 0; k < factors_.depth; k += kDepth) {
      scales.advance(line_factors);
      scales.prefetch(kStagesOfCodesAhead);
      staged_scales(k).take_from(scales);
      stages_ == Own::kStages ? cute::cp_async_wait<Own::kStages - 2>() : cute::cp_async_wait<0>();
      meet();
      start(used_, k + (stages_ - 1) * kDepth);
      step();
      overlap.after_stages(k / kDepth + 1);
    }
  }

  LF_DEVICE void multiply(Sums& sums) {
    Warp{}.from_lane(tile_.rows.size, 0) > 8 ? multiply<2>(sums) : multiply<1>(sums);
  }

 private:
  template <int kEights>
  LF_DEVICE void multiply(Sums& sums) {
    const uint32_t own_codes = swizzled<kCodeParts>(Own::own_line(0), 0);
    uint32_t own_tokens[kEights];
#pragma unroll
    for (int eight = 0; eight < kEights; ++eight) {
      own_tokens[eight] =
          kCodeBytes +
          swizzled<kParts>(::min(8 * eight + own_lane() % 8, tile_.rows.size - 1), own_lane() / 8);
    }
#pragma unroll 1
    for (int k = 0; k < factors_.depth; k += kDepth) {
      meet();
      step();
      const Scales scales = staged_scales(k);
#pragma unroll
      for (int x = 0; x < kDepth; x += 32) {
        uint32_t weights[8] = {};
#pragma unroll
        for (int half = 0; half < kHalves; ++half)
          decode_line<2>(weights + half, decoder_, scales, half, used_ + own_codes,
                         8 * half * kCodeParts * kLineBytes, x);
#pragma unroll
        for (int eight = 0; eight < kEights; ++eight) {
          const uint4 two = load_matrices(((used_ + own_tokens[eight]) ^ x % kLineElements<T> * sizeof(T)) +
                                          x / kLineElements<T> * kLineBytes);
          multiply_in_warp<T>(sums[eight], {weights[0], weights[1], weights[2], weights[3]}, {two.x, two.y});
          multiply_in_warp<T>(sums[eight], {weights[4], weights[5], weights[6], weights[7]}, {two.z, two.w});
        }
      }
    }
  }

  /// Unlike __syncthreads(), this may be reached from two places.
  static LF_DEVICE void meet() { asm volatile("barrier.sync 1, %0;" ::"n"(kThreads) : "memory"); }
  [[nodiscard]] LF_DEVICE Scales staged_scales(int k) const {
    return {memory_ + ((k & kDepth) != 0 ? Own::kScaleBytes : 0), Own::own_line(0)};
  }
  [[nodiscard]] LF_DEVICE Shared first() const { return memory_ + 2 * Own::kScaleBytes; }
  LF_DEVICE void step() { used_ = used_ == last_ ? first() : used_ + stage_bytes_; }

  const CodedFactors<T, AnyFormat>& factors_;
  const Decoding& decoder_;
  const GemmTile& tile_;
  Shared memory_;
  uint32_t stage_bytes_;
  int stages_ = Decoding::kCodeBits == 4 ? Own::kStages : Own::stages(stage_bytes_);
  Shared last_ = first() + (stages_ - 1) * stage_bytes_;
  Shared used_ = last_;
};

template <int kHalves, class T, class AnyFormat, class Epilogue>
__global__ void __launch_bounds__(kThreads, Shape<kHalves, AnyFormat>::kBlocksOnAnSm)
    gemm_kernel(const __grid_constant__ CodedFactors<T, AnyFormat> factors,
                const __grid_constant__ Epilogue epilogue, const __grid_constant__ Overlap overlap,
                const __grid_constant__ Tiles tiles) {
  using Own = Shape<kHalves, AnyFormat>;
  extern __shared__ __align__(128) uint4 streaming_memory[];
  auto* const turned = reinterpret_cast<float*>(streaming_memory);  // By token and by line.
  const bool loads = threadIdx.x < kWarpgroupThreads;
  overlap.prefetch<Own::kLines>(factors, tiles);
  warm_up(factors);
  warm_up(epilogue);
  // Otherwise the loaders first find their addresses.
  if (!factors.groups.is_dense() || HasLineFactors<CodedFactors<T, AnyFormat>>) overlap.wait();
  const TileFinder finder(factors.groups, tiles);
  for (uint32_t index = blockIdx.x;; index += gridDim.x) {
    const GemmTile tile = finder[index];
    if (tile.rows.size == 0) return;
    const auto line_factors = find_line_factors<kHalves>(factors, tile.group, [&](int half) {
      return factors.line(tile.column, Own::kLines, Own::own_line(half));
    });
    Sums sums = {};
    with_decoder<T>(factors.coded, [&]<class Decoding>(const Decoding& decoder) {
      Stream<kHalves, T, AnyFormat, Decoding> stream(factors, decoder, tile, shared_address(streaming_memory),
                                                     tiles.blocking.most);
      loads ? stream.load(overlap, line_factors) : stream.multiply(sums);
    });
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kMostTokens / 2; ++i) {
      const uint32_t token = i / 4 * 8 + own_lane() % 4 * 2 + i % 2;
      if (const int half = i / 2 % 2; !loads && half < kHalves)
        turned[token * Own::kLines + Own::own_line(half)] = line_factors.restored(half, sums[i / 4][i % 4]);
    }
    __syncthreads();
    if (loads) finish_turned<Own::kLines>(epilogue, factors, tile, turned);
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

template <int kHalves, class T, class AnyFormat, class Epilogue>
void run(CudaStream stream, const CodedFactors<T, AnyFormat>& factors, const Epilogue& epilogue) {
  using Own = Shape<kHalves, AnyFormat>;
  const RowGroups& groups = factors.groups;
  const int bits = factors.coded.code_bits;
  const int most = groups.is_dense() || groups.height > 4 * groups.count ? kMostTokens : kMostTokens / 2;
  const auto tokens =
      static_cast<uint32_t>(std::clamp(std::min(groups.height, factors.source_rows), 1, most));
  const Tiles tiles = tiles_of(factors, {{tokens, 1}, Own::kLines / Epilogue::kSums});
  constexpr size_t kMostBytes =
      2 * Own::kScaleBytes + size_t{Own::kStages} * Own::stage_bytes(8, kMostTokens);
  static_assert(kMostBytes <= size_t{99} * 1024, "A block of sm_86 has no more shared memory");
  const Block block{kThreads, Own::all_bytes(Own::stage_bytes(bits, tokens)), 1, kMostBytes};
  const Overlap overlap(factors, tiles, factors.coded.bytes, factors.depth / 8 * bits, kDepth / 8 * bits,
                        Own::kBlocksOnAnSm * kMultiprocessors);
  launch_tiles<gemm_kernel<kHalves, T, AnyFormat, Epilogue>>(stream, tiles, block, kMostStreamingBlocks,
                                                             factors, epilogue, overlap);
}

template <class Operands, class Epilogue>
void run_in_best_shape(CudaStream stream, const Operands& factors, const Epilogue& epilogue) {
  const RowGroups& groups = factors.groups;
  const int64_t blocks =
      std::max(std::min(groups.count, groups.height), ceil_div(groups.height, kMostTokens));
  const bool has_few_lines = blocks * factors.lines <= kLinesToFillWarps;
  has_few_lines ? run<1>(stream, factors, epilogue) : run<2>(stream, factors, epilogue);
}

}  // namespace lanefuse::detail::cuda::streaming_codes
