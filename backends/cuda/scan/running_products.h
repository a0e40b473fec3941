#pragma once

#include <lanefuse/backends/cuda/simd/simd.h>
#include <lanefuse/core/execution_model/operations/slot.h>
#include <lanefuse/core/math/scaled.h>

namespace lanefuse::detail::cuda {

/// The running products of a thread's packs. A moderate pack is multiplied as plain floats, which takes a
/// third of the instructions and gives the same bits.
template <int kWidth, int kPacks>
struct RunningProducts {
  using Pack = Registers<float, kWidth>;

  std::array<Scaled, kPacks> firsts;  // First each pack's node, then the prefix at its start.
  bool exclusive;

  template <class Slot>
  LF_DEVICE void take(const Slot& slot, const Pack& pack) {
    if (is_moderate(slot, pack)) [[likely]] {
      firsts[slot.index] = ToScaled<float>{}.exec(plain_product(pack));
    } else {
      firsts[slot.index] = out_of_line([pack] {
        return node_of<kWidth>(ScaledProduct<float>{},
                               [&](int lane) { return ToScaled<float>{}.exec(pack[lane]); });
      });
    }
  }

  template <class Slot>
  [[nodiscard]] LF_DEVICE Pack results(const Slot& slot, const Pack& pack) const {
    const Scaled first = firsts[slot.index];
    if (is_moderate(slot, pack)) [[likely]] {
      const float factor = FromScaled<float>::half_factor(first);
      const Pack plain = Simd<kWidth>::scanned(Product<float>{}, first[0], pack, exclusive);
      return Pack::generate([&](int lane) { return plain[lane] * factor * factor; });
    }
    return out_of_line([first, pack, leaves_own_out = exclusive] {
      const auto factors = Simd<kWidth>::map(ToScaled<float>{}, pack);
      return Simd<kWidth>::map(FromScaled<float>{},
                               Simd<kWidth>::scanned(ScaledProduct<float>{}, first, factors, leaves_own_out));
    });
  }

 private:
  static LF_DEVICE float plain_product(const Pack& pack) {
    return node_of<kWidth>(Product<float>{}, [&](int lane) { return pack[lane]; });
  }

  template <class Slot>
  static LF_DEVICE bool is_moderate(const Slot& slot, const Pack& pack) {
    using Limits = ModeratePack<kWidth>;
    float largest = 0;
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) largest = ::fmaxf(largest, ::fabsf(pack[lane]));
    const bool none_is_large = largest <= Limits::kLargestFactor;
    if ((slot.count == 0) | (none_is_large & (::fabsf(plain_product(pack)) >= Limits::kSmallestProduct)))
        [[likely]]
      return true;
    const Pack others = Pack::generate([&](int lane) { return Limits::unless_zero(pack[lane]); });
    return none_is_large & (::fabsf(plain_product(others)) >= Limits::kSmallestProduct);
  }
};

}  // namespace lanefuse::detail::cuda
