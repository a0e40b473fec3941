#pragma once

#include <lanefuse/backends/cpu/gemm/amx.h>
#include <lanefuse/backends/cpu/gemm/doubt.h>
#include <lanefuse/backends/cpu/gemm/fma_unit.h>
#include <lanefuse/backends/cpu/runtime/arena.h>

// Products of bf16 by AMX. A single token takes this way too, so that its bits are those of any batch.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A Unit, as tile_sums.h describes it. The tests give it Tiles of their own.
template <class Tiles = AmxTiles>
class AmxUnit {
  static constexpr int kTileRows = 16;

 public:
  static constexpr int kOutputs = 2 * kTileRows;
  static constexpr int kPanelDepth = 512;
  static constexpr int kMostRows = 512;
  static constexpr int kPassTokens = 2 * kTileRows;
  using Fallback = FmaUnit<false>;

  /// By tile, by step and by token. Zeros fill up the last tile.
  void take_tokens(const Factors<bf16>& factors, Group rows, int k, int depth) {
    rows_ = rows.size;
    pitch_ = ceil_div(depth, kStep) * kStep;
    const auto place = [&](int y, int step) {
      return &tokens_[y / kTileRows * kTileRows * pitch_ + (step * kTileRows + y % kTileRows) * kStep];
    };
    for (int y = 0; y < rows_; ++y) {
      TokenSizes sizes;
      for_each_step(factors, rows.start + y, k, depth, [&](int step, const bf16* values) {
        std::memcpy(place(y, step), values, kRowBytes);
        sizes.take(values);
      });
      doubt_[y] = std::max(k == 0 ? 0.0F : doubt_[y], sizes.least_sure_sum(factors.depth));
    }
    for (int step = 0; rows_ % kTileRows != 0 && step < pitch_ / kStep; ++step)
      std::fill_n(place(rows_, step), (kTileRows - rows_ % kTileRows) * kStep, bf16{});
  }

  void add(const Slab<bf16>& weights, int k, bool is_first, float* sums, auto& next) {
    fill_panel<kOutputs>(panel_.data(), weights, next);
    const int steps = ceil_div(weights.depth, kStep);
    for (int y = 0; y < rows_; y += kPassTokens) {
      const bf16* const tokens = &tokens_[y * pitch_ + k * kTileRows];
      rows_ - y > kTileRows ? add_pass<2>(tokens, steps, is_first, sums + y * kSumsPitch, next)
                            : add_pass<1>(tokens, steps, is_first, sums + y * kSumsPitch, next);
    }
  }

  [[nodiscard]] float least_sure_sum(int y) const { return doubt_[y]; }

 private:
  static constexpr int64_t kRowBytes = kStep * sizeof(bf16);

  /// Tiles 0 to 3 hold sums, 4 and 5 tokens, and 6 and 7 weights.
  template <int kDown>
  LANEFUSE_DETAIL_FLATTEN void add_pass(const bf16* tokens, int steps, bool is_first, float* sums,
                                        auto& next) {
    constexpr int64_t kPitch = kSumsPitch * sizeof(float);
    const auto place = [&](int tile) { return sums + (tile / 2 * kSumsPitch + tile % 2) * kTileRows; };
    with_indices<2 * kDown>([&](auto... i) {
      ((is_first ? tiles_.template zero<i.value>() : tiles_.template stream<i.value>(place(i), kPitch)), ...);
    });
    const uint32_t* weights = panel_.data();
    for (int step = 0; step < steps; ++step, weights += kStep / 2 * kOutputs, tokens += kTileRows * kStep) {
      tiles_.template stream<4>(tokens, kRowBytes);
      tiles_.template load<6>(weights, 2 * kRowBytes);
      tiles_.template multiply<0, 4, 6>();
      tiles_.template load<7>(weights + kTileRows, 2 * kRowBytes);
      tiles_.template multiply<1, 4, 7>();
      if constexpr (kDown == 2) {
        tiles_.template stream<5>(tokens + kTileRows * pitch_, kRowBytes);
        tiles_.template multiply<2, 5, 6>();
        tiles_.template multiply<3, 5, 7>();
      }
      next.advance();
    }
    with_indices<2 * kDown>([&](auto... i) { (tiles_.template store<i.value>(place(i), kPitch), ...); });
  }

  Tiles tiles_;
  ArenaArray<bf16, size_t{kMostRows} * kPanelDepth> tokens_;
  ArenaArray<uint32_t, size_t{kPanelDepth} / 2 * kOutputs> panel_;
  std::array<float, kMostRows> doubt_;
  int rows_ = 0;
  int pitch_ = 0;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
