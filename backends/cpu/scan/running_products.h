#pragma once

#include <lanefuse/backends/cpu/reduce/tree.h>
#include <lanefuse/core/math/scaled.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The running products of a window of up to kCapacity packs. If all packs are moderate, only the levels
/// above them carry exponents, which takes a third of the time and gives the same bits.
template <int kCapacity>
class RunningProducts {
  using Factors = LocalArray<Lanes<float>, kCapacity>;
  using Limits = ModeratePack<kLanes>;
  static constexpr int kBatches = ceil_div(kCapacity, kLanes);
  static constexpr Product<float> kPlain{};
  static constexpr ScaledProduct<float> kScaled{};

 public:
  template <class PackAt, class Link>
  LF_FN RunningProducts(bool exclusive, int packs, int last_lanes, const PackAt& pack_at, Link& link)
      : prefixes_(kPlain, packs, last_lanes,
                  [&](int index) LANEFUSE_DETAIL_INLINE { return watched(pack_at(index)); }),
        lacks_own_factor_(!exclusive) {
    if (is_moderate(prefixes_.firsts())) [[likely]] {
      join_packs(link);
    } else {
      Factors all;
      for (int i = 0; i < packs; ++i) all[i] = pack_at(i);
      is_moderate_but_for_zeros(all, packs, last_lanes) ? join_packs(link)
                                                        : scale_each_factor(all, packs, last_lanes, link);
    }
  }

  template <class Slot>
  [[nodiscard]] LF_FN Lanes<float> results(const Slot& slot, const Lanes<float>& pack) const {
    const Lanes<float> before = prefixes_[slot.index];
    return (lacks_own_factor_ ? before * pack : before) * scales_[slot.index] * scales_[slot.index];
  }

 private:
  static LF_FN Lanes<Scaled> scaled(const Lanes<float>& pack) { return mapped(ToScaled<float>{}, pack); }

  LF_FN Lanes<float> watched(const Lanes<float>& pack) {
    largest_bits_ = lanefuse::max(largest_bits_, lanefuse::bit_cast<int32_t>(lanefuse::abs(pack)));
    return pack;
  }

  [[nodiscard]] LF_FN bool is_moderate(const VectorLevel<Product<float>, kCapacity>& nodes) const {
    Lanes<bool> fails = largest_bits_ > std::bit_cast<int32_t>(Limits::kLargestFactor);
    for (int i = 0; i * kLanes < nodes.count(); ++i) {
      fails = fails || lanefuse::abs(padded(kPlain, nodes.pack(i), nodes.count() - i * kLanes)) <
                           Limits::kSmallestProduct;
    }
    return !lanewise_any(fails);
  }

  // The rest are not inlined, so that all dtypes share them.
  [[nodiscard, gnu::noinline]] LANEFUSE_DETAIL_FLATTEN bool is_moderate_but_for_zeros(const Factors& factors,
                                                                                      int packs,
                                                                                      int last_lanes) const {
    return is_moderate(
        {kPlain, packs, last_lanes, [&](int index) { return Limits::unless_zero(factors[index]); }});
  }

  template <class Link>
  [[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN void join_packs(Link& link) {
    auto& nodes = prefixes_.firsts();
    const int batches = ceil_div(nodes.count(), kLanes);
    LanePrefixes<ScaledProduct<float>, kBatches> above(
        kScaled, batches, nodes.count() - (batches - 1) * kLanes,
        [&](int index) LANEFUSE_DETAIL_INLINE { return scaled(nodes.pack(index)); });
    above.turn_into_prefixes(link);
    for (int i = 0; i < batches; ++i) {
      nodes.set_pack(i, above[i].raw[0]);
      FromScaled<float>::half_factor(above[i].raw).store(&scales_[i * kLanes]);
    }
    prefixes_.descend();
  }

  /// Leaves the results themselves in place of the prefixes.
  template <class Link>
  [[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN void scale_each_factor(const Factors& factors, int packs,
                                                                   int last_lanes, Link& link) {
    LocalArray<Lanes<Scaled>, kCapacity> elements;
    for (int i = 0; i < packs; ++i) elements[i] = scaled(factors[i]);
    LanePrefixes<ScaledProduct<float>, kCapacity> all(kScaled, packs, last_lanes,
                                                      [&](int index) { return elements[index]; });
    all.turn_into_prefixes(link);
    for (int i = 0; i < packs; ++i) {
      prefixes_[i] =
          mapped(FromScaled<float>{}, lacks_own_factor_ ? mapped(kScaled, all[i], elements[i]) : all[i]);
      scales_[i] = 1.0F;
    }
    lacks_own_factor_ = false;
  }

  Lanes<int32_t> largest_bits_ = 0;
  LanePrefixes<Product<float>, kCapacity> prefixes_;
  LocalArray<float, size_t{kBatches} * kLanes> scales_;  // For each pack, to be applied twice.
  bool lacks_own_factor_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
