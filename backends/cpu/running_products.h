#pragma once

#include <lanefuse/backends/cpu/tree.h>
#include <lanefuse/core/math/scaled.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The running products of a window of up to kCapacity packs. If all packs are moderate, only the levels
/// above them carry exponents, which takes a third of the time and gives the same bits.
template <int kCapacity>
class RunningProducts {
  static constexpr int kBatches = ceil_div(kCapacity, kLanes);
  static constexpr Product<float> kPlain{};
  static constexpr ScaledProduct<float> kScaled{};

 public:
  template <class PackAt, class Link>
  LF_FN RunningProducts(bool exclusive, int packs, int last_lanes, const PackAt& pack_at, Link& link)
      : prefixes_(kPlain, packs, last_lanes,
                  [&](int index) LANEFUSE_DETAIL_INLINE { return watched(pack_at(index)); }),
        lacks_own_factor_(!exclusive) {
    if (is_moderate()) [[likely]] {
      join_packs(link);
    } else {
      for (int i = 0; i < packs; ++i) prefixes_[i] = pack_at(i);
      scale_each_factor(packs, last_lanes, link);
    }
  }

  template <class Slot>
  [[nodiscard]] LF_FN Lanes<float> results(const Slot& slot, const Lanes<float>& pack) const {
    const Lanes<float> before = prefixes_[slot.index];
    return (lacks_own_factor_ ? before * pack : before) * factors_[slot.index] * factors_[slot.index];
  }

 private:
  static LF_FN Lanes<Scaled> scaled(const Lanes<float>& pack) { return mapped(ToScaled<float>{}, pack); }

  LF_FN Lanes<float> watched(const Lanes<float>& pack) {
    largest_bits_ = lanefuse::max(largest_bits_, lanefuse::bit_cast<int32_t>(lanefuse::abs(pack)));
    return pack;
  }

  [[nodiscard]] LF_FN bool is_moderate() const {
    using Limits = ModeratePack<kLanes>;
    const auto& nodes = prefixes_.firsts();
    Lanes<bool> fails = largest_bits_ > std::bit_cast<int32_t>(Limits::kLargestFactor);
    for (int i = 0; i * kLanes < nodes.count(); ++i) {
      fails = fails || lanefuse::abs(padded(kPlain, nodes.pack(i), nodes.count() - i * kLanes)) <
                           Limits::kSmallestProduct;
    }
    return !lanewise_any(fails);
  }

  // These two are not inlined, so that all dtypes share them.
  template <class Link>
  [[gnu::noinline, gnu::flatten]] void join_packs(Link& link) {
    auto& nodes = prefixes_.firsts();
    const int batches = ceil_div(nodes.count(), kLanes);
    LanePrefixes<ScaledProduct<float>, kBatches> above(
        kScaled, batches, nodes.count() - (batches - 1) * kLanes,
        [&](int index) LANEFUSE_DETAIL_INLINE { return scaled(nodes.pack(index)); });
    above.turn_into_prefixes(link);
    for (int i = 0; i < batches; ++i) {
      nodes.set_pack(i, above[i].raw[0]);
      FromScaled<float>::half_factor(above[i].raw[1]).store(&factors_[i * kLanes]);
    }
    prefixes_.descend();
  }

  /// Finds the factors in place of the prefixes, and leaves the results there.
  template <class Link>
  [[gnu::noinline, gnu::flatten]] void scale_each_factor(int packs, int last_lanes, Link& link) {
    LocalArray<Lanes<Scaled>, kCapacity> elements;
    for (int i = 0; i < packs; ++i) elements[i] = scaled(prefixes_[i]);
    LanePrefixes<ScaledProduct<float>, kCapacity> all(kScaled, packs, last_lanes,
                                                      [&](int index) { return elements[index]; });
    all.turn_into_prefixes(link);
    for (int i = 0; i < packs; ++i) {
      prefixes_[i] =
          mapped(FromScaled<float>{}, lacks_own_factor_ ? mapped(kScaled, all[i], elements[i]) : all[i]);
      factors_[i] = 1.0F;
    }
    lacks_own_factor_ = false;
  }

  Lanes<int32_t> largest_bits_ = 0;
  LanePrefixes<Product<float>, kCapacity> prefixes_;
  LocalArray<float, size_t{kBatches} * kLanes> factors_;
  bool lacks_own_factor_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
