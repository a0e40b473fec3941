#pragma once

#include <lanefuse/backends/cpu/gemm/doubt.h>
#include <lanefuse/backends/cpu/gemm/fma_unit.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Products of bf16 in pairs, at twice the rate of floats. A Unit, as tile_sums.h describes it.
class PairUnit : public FmaUnit<false, PairedTerms> {
 public:
  using Fallback = FmaUnit<false>;

  void take_tokens(const Factors<bf16>& factors, Group rows, int k, int depth) {
    FmaUnit::take_tokens(factors, rows, k, depth);
    for (int y = 0; y < rows.size; ++y) {
      TokenSizes sizes;
      for_each_step(factors, rows.start + y, k, depth, [&](int, const bf16* values) { sizes.take(values); });
      doubt_[y] = std::max(k == 0 ? 0.0F : doubt_[y], sizes.least_sure_sum(factors.depth));
    }
  }

  [[nodiscard]] float least_sure_sum(int y) const { return doubt_[y]; }

 private:
  std::array<float, kMostRows> doubt_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
