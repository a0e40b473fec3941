#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>

// The GEMM for sm_80, and on every GPU for fp32 and for any strides. A tile is 128 rows of weights by up to
// 128 tokens. Four warps lie along the weights, and two such sets take the batches of tokens in turns.

namespace lanefuse::detail::cuda::general {

inline constexpr int kWarpsAcross = 4;
inline constexpr int kThreads = 2 * kWarpsAcross * kWarpSize;
inline constexpr int kLines = kWarpsAcross * kWarpSums;  // Of each operand.
inline constexpr int kBatches = kLines / kBatchTokens / 2;
inline constexpr int kStages = 3;

template <class Epilogue>
LF_FN TileShape tile_shape() {
  return {{kLines, kBatchTokens}, kLines / Epilogue::kSums};
}

using Lines = uint4[kLines * kLineChunks];

struct Stage {
  Lines weights;
  Lines tokens;
};

template <class Epilogue>
union Memory {
  Stage stages[kStages];
  Staging<Epilogue> staging[kThreads / kWarpSize];
};

/// One thread's share in moving an operand's lines to shared memory.
template <class T>
class Loader {
  static constexpr int kLinesAtOnce = kThreads / kLineChunks;

 public:
  /// `row(line)` may be null, for zeros.
  LF_DEVICE Loader(const Strided<T>& operand, int depth, const auto& row)
      : step_(operand.pitches.x), depth_(depth), whole_(has_whole_chunks(operand, depth)) {
#pragma unroll
    for (int i = 0; i < kLines / kLinesAtOnce; ++i) rows_[i] = row(line(i));
  }

  LF_DEVICE void load(Lines& to, int k, int lines) const {
    const auto chunk = static_cast<int>(threadIdx.x % kLineChunks);
    const int x = k + chunk * kChunkElements<T>;
#pragma unroll
    for (int i = 0; i < kLines / kLinesAtOnce; ++i) {
      if (line(i) >= lines) continue;
      uint4& place = to[swizzled(line(i), chunk)];
      const int count = rows_[i] != nullptr ? depth_ - x : 0;
      if (whole_) {
        copy_async(place, rows_[i] + x, count > 0);
      } else {
        place = gathered(rows_[i] + x * step_, step_, count);
      }
    }
  }

 private:
  static LF_DEVICE int line(int i) { return i * kLinesAtOnce + static_cast<int>(threadIdx.x / kLineChunks); }

  static __device__ __noinline__ uint4 gathered(const T* first, int64_t step, int count) {
    return std::bit_cast<uint4>(
        Registers<T, kChunkElements<T>>::generate([&](int i) { return i < count ? first[i * step] : T{}; }));
  }

  const T* rows_[kLines / kLinesAtOnce];
  int64_t step_;
  int depth_;
  bool whole_;
};

/// The lines that a warp multiplies: 32 of weights, and a batch of tokens every 32 until `tokens`.
struct Share {
  int first_weight;
  int first_token;
  int tokens;

  [[nodiscard]] LF_DEVICE int token(int batch) const { return first_token + batch * 2 * kBatchTokens; }
};

template <HalfFloat T>
LF_DEVICE void multiply(Fragments<kBatches>& sums, const Stage& stage, const Share& share, T /*type*/) {
  const int in_matrix = Warp{}.lane() % 8;
  const int matrix = Warp{}.lane() / 8;
#pragma unroll
  for (int chunk = 0; chunk < kLineChunks; chunk += 2) {
    uint4 weights[2];
#pragma unroll
    for (int b = 0; b < 2; ++b) {
      const int line = share.first_weight + matrix % 2 * 16 + b * 8 + in_matrix;
      weights[b] = load_matrices(stage.weights[swizzled(line, chunk + matrix / 2)]);
    }
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      if (share.token(batch) >= share.tokens) continue;
      const int line = share.token(batch) + matrix / 2 * 8 + in_matrix;
      const uint4 tokens = load_matrices(stage.tokens[swizzled(line, chunk + matrix % 2)]);
#pragma unroll
      for (int b = 0; b < 2; ++b) {
        multiply_in_warp<T>(&sums[b][8 * batch], weights[b], {tokens.x, tokens.y});
        multiply_in_warp<T>(&sums[b][8 * batch + 4], weights[b], {tokens.z, tokens.w});
      }
    }
  }
}

/// Without tensor cores, whose TF32 keeps 10 bits, but into the same layout. A stage is summed by itself
/// first, as one chain of thousands of like terms would drift past the accuracy bound.
LF_DEVICE void multiply(Fragments<kBatches>& sums, const Stage& stage, const Share& share, float /*type*/) {
  using Floats = std::array<float, kChunkElements<float>>;
  const int lane = Warp{}.lane();
#pragma unroll
  for (int batch = 0; batch < kBatches; ++batch) {
    if (share.token(batch) >= share.tokens) continue;
    float parts[4][4] = {};
#pragma unroll 4
    for (int chunk = 0; chunk < kLineChunks; ++chunk) {
      Floats weights[4];
      Floats tokens[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int token = share.token(batch) + i / 2 * 8 + lane % 4 * 2 + i % 2;
        tokens[i] = std::bit_cast<Floats>(stage.tokens[swizzled(token, chunk)]);
        weights[i] =
            std::bit_cast<Floats>(stage.weights[swizzled(share.first_weight + i * 8 + lane / 4, chunk)]);
      }
#pragma unroll
      for (size_t x = 0; x < Floats().size(); ++x) {
#pragma unroll
        for (int i = 0; i < 16; ++i)
          parts[i / 4][i % 4] = __fmaf_rn(weights[i / 4][x], tokens[i % 4][x], parts[i / 4][i % 4]);
      }
    }
#pragma unroll
    for (int run = 0; run < 4; ++run) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[run % 2][8 * batch + i / 2 * 4 + run / 2 * 2 + i % 2] += parts[run][i];
    }
  }
}

/// fp32 needs the registers of two blocks to keep its loads ahead.
template <class T, class Epilogue>
__global__ void __launch_bounds__(kThreads, HalfFloat<T> ? 2 : 1)
    gemm_kernel(const __grid_constant__ Factors<T> factors, const __grid_constant__ Epilogue epilogue,
                TileCounts counts) {
  extern __shared__ __align__(128) uint4 general_memory[];
  auto& memory = *reinterpret_cast<Memory<Epilogue>*>(general_memory);
  const auto warp = static_cast<int>(threadIdx.x / kWarpSize);
  wait_for_earlier_kernels();
  const TileFinder tiles(factors.groups, tile_shape<Epilogue>(), counts);
  for (uint32_t index = blockIdx.x;; index += gridDim.x) {
    const GemmTile tile = tiles[index];
    if (tile.rows.size == 0) return;
    const Loader<T> weights(factors.weights, factors.depth,
                            [&](int line) { return weights_for<Epilogue::kSums>(factors, tile, line); });
    const Loader<T> tokens(factors.rows, factors.depth, [&](int line) {
      return line < tile.rows.size ? factors.row(tile.rows.start + line) : nullptr;
    });
    const Share share{warp % kWarpsAcross * kWarpSums, warp / kWarpsAcross * kBatchTokens,
                      ceil_div(tile.rows.size, kBatchTokens) * kBatchTokens};
    const int steps = ceil_div(factors.depth, kLineElements<T>);
    Fragments<kBatches> sums = {};
#pragma unroll 1
    for (int step = 1 - kStages; step < steps; ++step) {
      cute::cp_async_wait<kStages - 2>();
      __syncthreads();
      if (const int ahead = step + kStages - 1; ahead < steps) {
        weights.load(memory.stages[ahead % kStages].weights, ahead * kLineElements<T>, kLines);
        tokens.load(memory.stages[ahead % kStages].tokens, ahead * kLineElements<T>, share.tokens);
      }
      cute::cp_async_fence();
      if (step >= 0) multiply(sums, memory.stages[step % kStages], share, T{});
    }
    __syncthreads();
    store_fragments<kBatches>(epilogue, sums, tile, factors.width, warp % kWarpsAcross, share.first_token,
                              2 * kBatchTokens, memory.staging[warp]);
  }
}

template <class T, class Epilogue>
void run(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
  launch_tiles<gemm_kernel<T, Epilogue>>(stream, tile_counts(factors, tile_shape<Epilogue>()),
                                         {kThreads, sizeof(Memory<Epilogue>)}, factors, epilogue);
}

}  // namespace lanefuse::detail::cuda::general
