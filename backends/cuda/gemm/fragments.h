#pragma once

#include <lanefuse/backends/cuda/gemm/tiles.h>
#include <lanefuse/backends/cuda/simd/simd.h>

// From the tensor cores' layout of sums to rows of the result.

namespace lanefuse::detail::cuda {

inline constexpr int kBatchTokens = 16;
inline constexpr int kWarpSums = 32;  // For each token.

/// A warp's sums for kBatches batches of tokens. With g = lane / 4 and t = lane % 4, sums[b][4j + 2h + c]
/// belongs to token 8j + 2t + c and is sum number 16h + 8b + g, as weights_for() counts them.
template <int kBatches>
using Fragments = float[2][8 * kBatches];

/// Calls `visit(std::integral_constant<int, index>)`, by halving. Registers can't be indexed.
template <int kBegin, int kEnd, class Visit>
LF_DEVICE void with_constant(int index, const Visit& visit) {
  constexpr int kMiddle = (kBegin + kEnd) / 2;
  if constexpr (kEnd - kBegin == 1) {
    visit(std::integral_constant<int, kBegin>{});
  } else if (index < kMiddle) {
    with_constant<kBegin, kMiddle>(index, visit);
  } else {
    with_constant<kMiddle, kEnd>(index, visit);
  }
}

/// Shared memory in which a warp turns a batch around. The padding spreads a store over the banks.
template <class Epilogue>
struct Staging {
  using Stored = typename Epilogue::Stored;
  static constexpr int kColumns = kWarpSums / Epilogue::kSums;
  alignas(kChunkBytes) Stored values[kBatchTokens][kColumns + kChunkElements<Stored>];
};

/// `rows` may be fewer than a batch, and `columns` fewer than the warp has.
template <class Epilogue>
LF_DEVICE void store_batch(const Epilogue& epilogue, const Registers<float, 8> (&sums)[2], Position start,
                           int rows, int columns, Staging<Epilogue>& staging) {
  using Stored = typename Epilogue::Stored;
  const int lane = Warp{}.lane();
  const auto stage = [&](int first_column, const auto&... packs) {
    const auto results = epilogue.finish(Slot<Simd<8>, true>{{}, 0, 0, 8}, packs...);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int column = first_column + i / 2 % 2 * (Staging<Epilogue>::kColumns / 2) + lane / 4;
      staging.values[i / 4 * 8 + lane % 4 * 2 + i % 2][column] = results[i];
    }
  };
  if constexpr (Epilogue::kSums == 2) {
    stage(0, sums[0], sums[1]);
  } else {
    stage(0, sums[0]);
    stage(8, sums[1]);
  }
  __syncwarp();

  constexpr int kWidth = kChunkElements<Stored>;
  constexpr int kPacksInRow = Staging<Epilogue>::kColumns / kWidth;
  const int x = lane % kPacksInRow * kWidth;
  const auto y = [&](int pass) { return (pass * kWarpSize + lane) / kPacksInRow; };
  uint4 packs[ceil_div(kBatchTokens * kPacksInRow, kWarpSize)];
#pragma unroll
  for (int pass = 0; pass < std::ssize(packs); ++pass)
    packs[pass] = *reinterpret_cast<uint4*>(&staging.values[y(pass) % kBatchTokens][x]);
  __syncwarp();
#pragma unroll
  for (int pass = 0; pass < std::ssize(packs); ++pass) {
    if (y(pass) >= ::min(rows, kBatchTokens) || x >= columns) continue;
    epilogue.writer({start.x + x, start.y + y(pass)})
        .store(Slot<Simd<kWidth>, false>{{}, 0, 0, ::min(kWidth, columns - x)},
               std::bit_cast<Registers<Stored, kWidth>>(packs[pass]));
  }
}

/// Stores a warp's part of a tile: its `warp`-th 32 sums, for the batches from `first_token` on that lie
/// `token_step` apart. A loop, since the Operations may be long.
template <int kBatches, class Epilogue>
LF_DEVICE void store_fragments(const Epilogue& epilogue, const Fragments<kBatches>& sums,
                               const GemmTile& tile, int width, int warp, int first_token, int token_step,
                               Staging<Epilogue>& staging) {
  const int column = tile.column + warp * Staging<Epilogue>::kColumns;
  if (column >= width) return;
#pragma unroll 1
  for (int batch = 0, token = first_token; token < tile.rows.size; ++batch, token += token_step) {
    Registers<float, 8> own[2];
    with_constant<0, kBatches>(batch, [&](auto chosen) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {  // Volatile, or the branches become a select for every batch.
        asm volatile("mov.f32 %0, %1;"
                     : "=f"(own[i / 8].words[i % 8])
                     : "f"(sums[i / 8][chosen * 8 + i % 8]));
      }
    });
    store_batch(epilogue, own, {column, tile.rows.start + token}, tile.rows.size - token, width - column,
                staging);
  }
}

}  // namespace lanefuse::detail::cuda
