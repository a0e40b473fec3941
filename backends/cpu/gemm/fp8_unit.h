#pragma once

#include <lanefuse/backends/cpu/gemm/tensor_core_unit.h>
#include <lanefuse/backends/cpu/gemm/tile_sums.h>

// Products of e4m3 with scales for each block, added up bit for bit as an H100 does.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A Unit, as tile_sums.h describes it. A panel is one block.
class Fp8Unit {
  using Core = TensorCoreUnit<kHopperFp8Core>;
  using Operands = CodedFactors<e4m3, Fp8Format>;

 public:
  static constexpr int kOutputs = Core::kOutputs;
  static constexpr int kPanelDepth = Core::kPanelDepth;
  static constexpr int kMostRows = Core::kMostRows;
  static constexpr int kPassTokens = Core::kPassTokens;
  static constexpr bool kTakesCodes = true;
  static_assert(kPanelDepth == kFp8Block);

  void take_tokens(const Operands& factors, Group rows, int k, int depth) {
    factors_ = &factors;
    rows_ = rows;
    core_.take_tokens(factors, rows, k, depth);
  }

  void add(const CodedSlab<Fp8Format>& weights, int k, bool is_first, float* sums, auto& next) {
    const Slab<uint8_t> bytes = weights.bytes();
    core_.add(Slab<e4m3>{reinterpret_cast<const e4m3*>(bytes.first), bytes.pitches, bytes.lines, bytes.depth},
              k, true, block_.data(), next);
    const Position& first = weights.first;
    std::array<float, kOutputs> scales{};
    for (int line = 0; line < weights.lines; ++line)
      scales[line] = factors_->coded.scale_of(Fp8Format{}, {first.x, first.y + line, first.z});
    for (int y = 0; y < rows_.size; ++y) {
      const float* const own = factors_->row_in(factors_->row_scales, rows_.start + y);
      const float row_scale =
          own != nullptr ? own[first.x / kFp8Block * factors_->row_scales.pitches.x] : 0.0F;
      for (int x = 0; x < kOutputs; x += kLanes) {
        float* const sum = sums + y * kSumsPitch + x;
        lanefuse::fma(Lanes<float>::load(&block_[y * kSumsPitch + x]),
                      Lanes<float>::load(&scales[x]) * row_scale, is_first ? 0.0F : Lanes<float>::load(sum))
            .store(sum);
      }
    }
  }

 private:
  Core core_;
  const Operands* factors_ = nullptr;
  Group rows_{};
  ArenaArray<float, kMostRows * kSumsPitch> block_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
