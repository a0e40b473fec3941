#pragma once

#include <lanefuse/backends/cpu/gemm/panel.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// x86's products of bf16 take subnormal factors and sums as zero. That costs no more than a rounding if a
/// token's sum is finite and large enough. How large follows from that token alone: from the greatest size
/// among its elements, and the least but for zeros.
class TokenSizes {
 public:
  LF_FN void take(const bf16* step) {
    for (int i = 0; i < kStep; i += 2 * kLanes) {
      const auto size =
          hn::And(hn::LoadU(kTag, reinterpret_cast<const uint16_t*>(step + i)), hn::Set(kTag, 0x7fff));
      most_ = hn::Max(most_, size);
      below_least_ = hn::Min(below_least_, hn::Sub(size, hn::Set(kTag, 1)));  // A zero wraps around.
    }
  }

  /// Each product loses less than 2^-126 times the token's element, and each sum less than 2^-126.
  [[nodiscard]] LF_FN float least_sure_sum(int depth) const {
    constexpr uint16_t kLargestSubnormal = 0x7f;
    const auto most = static_cast<float>(std::bit_cast<bf16>(hn::ReduceMax(kTag, most_)));
    if (hn::ReduceMin(kTag, below_least_) < kLargestSubnormal) return kInfinity;
    return most == 0 ? 0 : 0x1p-100F * static_cast<float>(depth) * std::max(1.0F, most);
  }

 private:
  static constexpr hn::Repartition<uint16_t, FloatTag> kTag{};
  hn::Vec<decltype(kTag)> most_ = hn::Zero(kTag);
  hn::Vec<decltype(kTag)> below_least_ = hn::Set(kTag, 0xffff);
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
