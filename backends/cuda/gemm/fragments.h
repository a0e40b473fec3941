#pragma once

#include <lanefuse/backends/cuda/gemm/cutlass.h>
#include <lanefuse/backends/cuda/simd/simd.h>
#include <lanefuse/core/execution_model/gemm/epilogue.h>
#include <lanefuse/core/execution_model/gemm/factors.h>

// From the tensor cores' layout of sums to rows of the result.

namespace lanefuse::detail::cuda {

/// Four warps multiply together, as wgmma has it: one or two slabs of lines, by some batches of tokens.
inline constexpr int kWarpgroupThreads = 4 * kWarpSize;
inline constexpr int kSlabLines = 64;
inline constexpr int kWarpgroupLines = 2 * kSlabLines;
inline constexpr int kBatchTokens = 16;

/// A thread's sums. With g = lane / 4 and t = lane % 4, sums[s][4j + 2h + c] belongs to token 8j + 2t + c and
/// to line 64s + 16 warp + 8h + g.
template <int kBatches>
using Fragments = float[2][8 * kBatches];

/// Where the i-th of a thread's four lines lies among its warpgroup's.
LF_DEVICE int fragment_line(int i) {
  return i / 2 * kSlabLines +
         static_cast<int>(threadIdx.x % kWarpgroupThreads / kWarpSize * 16 + threadIdx.x % kWarpSize / 4) +
         i % 2 * 8;
}

/// Takes those lines' factors out of their sums.
template <int kBatches>
LF_DEVICE void restore(Fragments<kBatches>& sums, const auto& line_factors) {
#pragma unroll
  for (int slab = 0; slab < 2; ++slab) {
#pragma unroll
    for (int i = 0; i < 8 * kBatches; ++i)
      sums[slab][i] = line_factors.restored(2 * slab + i / 2 % 2, sums[slab][i]);
  }
}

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

/// Shared memory in which a warpgroup turns a batch around. With pairs, the ups start at sum 64.
class Staging {
 public:
  static constexpr int kRowBytes = (kWarpgroupLines + 4) * sizeof(float);

  LF_DEVICE float& at(uint32_t token, uint32_t sum) {
    return sums_[token][sum / 8 * 4 + sum % 4 + sum / 4 % 2 * kOddQuads];
  }

  template <int kWidth>
  LF_DEVICE Registers<float, kWidth> pack_at(int token, int first_sum) {
    std::array<float4, kWidth / 4> quads;
#pragma unroll
    for (int i = 0; i < kWidth / 4; ++i)
      quads[i] = reinterpret_cast<const float4&>(at(token, first_sum + 4 * i));
    return std::bit_cast<Registers<float, kWidth>>(quads);
  }

 private:
  // Even and odd runs of four sums lie apart, so that neither stores nor loads have bank conflicts.
  static constexpr int kOddQuads = kWarpgroupLines / 2 + 4;
  alignas(kChunkBytes) float sums_[kBatchTokens][kRowBytes / sizeof(float)];
};

/// Volatile, or the branches of a with_constant() around it become a select for every value.
LF_DEVICE void store_shared(Shared address, float value) {
  asm volatile("st.shared.f32 [%0], %1;" ::"r"(address), "f"(value) : "memory");
}

/// The barrier of the threads that finish a tile in step.
struct Crew {
  int barrier;
  int threads;

  LF_DEVICE void synchronise() const {
    asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
  }

  /// That, with a vote.
  [[nodiscard]] LF_DEVICE bool all(bool own) const {
    int vote = 0;
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %1, 0; bar.red.and.pred p, %2, %3, p; selp.b32 %0, 1, 0, p; }"
        : "=r"(vote)
        : "r"(int{own}), "r"(barrier), "r"(threads)
        : "memory");
    return Warp{}.from_lane(vote, 0) != 0;  // So that nvcc knows it to be uniform.
  }
};

/// Runs the epilogue on a tile of up to kLines, with a warpgroup's threads on single elements. Their sums are
/// `sum_at(y, x, half)`.
template <int kLines, class Epilogue>
LF_DEVICE void finish_each(const Epilogue& epilogue, const GemmTile& tile, int columns, const auto& sum_at) {
  constexpr int kColumns = kLines / Epilogue::kSums;
  const auto thread = static_cast<int>(threadIdx.x % kWarpgroupThreads);
  const int x = thread % kColumns;
#pragma unroll 1
  for (int y = thread / kColumns; y < tile.rows.size && x < columns; y += kWarpgroupThreads / kColumns) {
    with_indices<Epilogue::kSums>([&](auto... half) {
      epilogue.row({tile.column + x, tile.rows.start + y}, tile.group)
          .read_and_finish(Slot<Simd<1>, false>{{}, 0, 0, 1}, Registers<float, 1>{sum_at(y, x, half)}...);
    });
  }
}

/// That, for sums that lie by token and by line.
template <int kLines, class Epilogue, class T>
LF_DEVICE void finish_turned(const Epilogue& epilogue, const Factors<T>& factors, const GemmTile& tile,
                             const float* sums) {
  finish_each<kLines>(epilogue, tile, factors.width - tile.column, [&](int y, int x, int half) {
    return sums[y * kLines + (factors.has_pairs_apart ? x + half * kLines / 2 : x * Epilogue::kSums + half)];
  });
}

/// Its stores are predicated. A branch around one would take in all the arithmetic for its address.
template <int kLanes>
struct MaskedSimd : Simd<kLanes> {
  bool stores;

  template <class T>
  LF_DEVICE void store(T* to, const Registers<T, kLanes>& pack) const {
    const auto bits = std::bit_cast<uint4>(pack);
    asm volatile(
        "{ .reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4}; }" ::"l"(to),
        "r"(bits.x), "r"(bits.y), "r"(bits.z), "r"(bits.w), "r"(int{stores})
        : "memory");
  }
};

/// It only rounds the sums into a view, which is short enough to unroll and harmless on padding.
template <class Steps>
inline constexpr bool kOnlyRounds = false;
template <class To, Direct Write>
inline constexpr bool kOnlyRounds<Epilogue<TF::ENABLED, Cast<To>, Write>> = true;

/// A warpgroup's part of a tile.
struct Share {
  GemmTile tile;  ///< From its own first column.
  int lines;      ///< Of one slab or two.
  int first_token;
  int token_step;  ///< From one of its batches to the next.
  Crew crew;
  uint32_t lane;  ///< Whose Fragments this thread has.
};

/// Takes a warpgroup's batches of sums through its Staging.
template <int kBatches>
class Turner {
 public:
  LF_DEVICE Turner(const Fragments<kBatches>& sums, const Share& share, Staging& staging, bool has_pairs,
                   bool has_pairs_apart)
      : sums_(sums), share_(share) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      uint32_t sum =
          i / 2 * kSlabLines + threadIdx.x % kWarpgroupThreads / kWarpSize * 16 + i % 2 * 8 + share.lane / 4;
      if (has_pairs && !has_pairs_apart) sum = sum % 2 * kSlabLines + sum / 2;
      // One slab's second half holds its ups. They change places with what is unused.
      if (has_pairs_apart && share.lines == kSlabLines)
        sum = sum % 32 + sum / 32 % 2 * kSlabLines + sum / kSlabLines * 32;
      places_[i] = shared_address(&staging.at(share.lane % 4 * 2, sum));
    }
  }

  /// For each batch, calls `use(rows, take(rows))`. Only `take` may look at the Staging, as the next batch is
  /// on its way there meanwhile. A crew's later warpgroup may end on a batch with a size of zero or less.
  template <bool kIsUnrolled>
  LF_DEVICE void for_each_batch(const auto& take, const auto& use) const {
    const Group& all = share_.tile.rows;
    decltype(take(all)) taken{};
    Group rows{0, 0};
#pragma unroll(kIsUnrolled ? kBatches + 1 : 1)
    for (int batch = 0; batch <= kBatches; ++batch) {
      const int token = share_.first_token + batch * share_.token_step;
      if (batch < kBatches) stage(batch);
      if (batch > 0) use(rows, taken);
      if (batch == kBatches || batch * share_.token_step >= all.size) return;
      rows = {all.start + token, ::min(kBatchTokens, all.size - token)};
      share_.crew.synchronise();
      taken = take(rows);
      share_.crew.synchronise();
    }
  }

 private:
  LF_DEVICE void stage(int batch) const {
    with_constant<0, kBatches>(batch, [&](auto chosen) {
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        store_shared(places_[i / 8 * 2 + i / 2 % 2] + (i / 4 % 2 * 8 + i % 2) * Staging::kRowBytes,
                     sums_[i / 8][chosen * 8 + i % 8]);
      }
    });
  }

  const Fragments<kBatches>& sums_;
  const Share& share_;
  Shared places_[4];
};

/// Runs the epilogue on a warpgroup's sums. Where all packs are whole and aligned, each thread takes some.
template <int kBatches, class T, class Epilogue>
LF_DEVICE void store_fragments(const Epilogue& epilogue, const Factors<T>& factors,
                               const Fragments<kBatches>& sums, const Share& share, Staging& staging) {
  constexpr int kSums = Epilogue::kSums;
  constexpr int kWidth =
      kChunkBytes / (Epilogue::kTraffic.common_size > 0 ? Epilogue::kTraffic.common_size : 4);
  constexpr int kPacksInRow = kWarpgroupLines / kSums / kWidth;
  constexpr int kRowsAtOnce = kWarpgroupThreads / kPacksInRow;
  constexpr int kPasses = ceil_div(kBatchTokens, kRowsAtOnce);
  const GemmTile& tile = share.tile;
  const int columns = ::min(share.lines / kSums, factors.width - tile.column);
  if (tile.rows.size == 0) return;
  const auto thread = static_cast<int>(threadIdx.x % kWarpgroupThreads);
  const auto row = [&](uint32_t y) { return epilogue.row({tile.column, y}, tile.group); };
  bool is_wide = columns % kWidth == 0;
#pragma unroll 1
  for (int y = thread; y < tile.rows.size && columns > 0; y += kWarpgroupThreads)
    is_wide = is_wide && row(tile.rows.start + y).template is_wide<Simd<kWidth>>(columns);
  is_wide = share.crew.all(is_wide);
  if (columns <= 0) return;

  const Turner<kBatches> turner(sums, share, staging, kSums == 2, kSums == 2 && factors.has_pairs_apart);
  if (!is_wide) {
    const auto finish = [&](Group rows) {
      finish_each<kWarpgroupLines>(
          epilogue, {rows, tile.group, tile.column}, columns,
          [&](int y, int x, int half) { return staging.at(y, half * kSlabLines + x); });
      return 0;
    };
    return turner.template for_each_batch<false>(finish, [](Group /*rows*/, int /*nothing*/) {});
  }
  const int x = thread % kPacksInRow * kWidth;
  const int own_width = x < columns ? kWidth : 0;
  const auto of_group = row(tile.rows.start).read_group(Slot<Simd<kWidth>, false>{{}, 0, x, own_width});
  const auto y = [&](int pass) { return pass * kRowsAtOnce + thread / kPacksInRow; };
  const auto own_row = [&](Group rows, int pass) {
    return row(rows.start + (kOnlyRounds<Epilogue> ? y(pass) : ::min(y(pass), rows.size - 1)));
  };
  const auto slot = [&](Group rows, int pass) {
    if constexpr (kOnlyRounds<Epilogue>) {
      return Slot<MaskedSimd<kWidth>, true>{{{}, y(pass) < rows.size && x < columns}, 0, x, kWidth};
    } else {
      return Slot<Simd<kWidth>, true>{{}, 0, x, y(pass) < rows.size ? own_width : 0};
    }
  };
  const auto take = [&](Group rows) {
    const auto of_pass = [&](int pass) {
      return with_indices<kSums>([&](auto... half) {
        return std::make_tuple(own_row(rows, pass).read(slot(rows, pass), of_group),
                               staging.pack_at<kWidth>(y(pass) % kBatchTokens, half * kSlabLines + x)...);
      });
    };
    return with_indices<kPasses>([&](auto... pass) { return std::array{of_pass(pass)...}; });
  };
  turner.template for_each_batch<kOnlyRounds<Epilogue>>(take, [&](Group rows, const auto& taken) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
      std::apply([&](const auto&... packs) { own_row(rows, pass).finish(slot(rows, pass), packs...); },
                 taken[pass]);
  });
}

}  // namespace lanefuse::detail::cuda
