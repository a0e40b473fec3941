#pragma once

#include <algorithm>

#include <lanefuse/backends/cpu/simd/lanes.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Fetches the input that the next window will probably load, a share in each pass over this one. Memory
/// would otherwise be idle between loading a row and storing it, and all of it in one short pass would stall
/// that.
class Prefetcher {
 public:
  /// One pass's share. It asks for a line at every kPacksApart-th pack.
  template <int kPacksApart>
  struct Share {
    const std::byte* next;
    ptrdiff_t step;

    LF_FN void at(int pack) {
      if (pack % kPacksApart != 0) return;
      __builtin_prefetch(next, 0, 2);  // Into L2: asking for L1 measured slower.
      next += step;
    }
  };

  LF_FN Prefetcher(const void* first, int element_size)
      : first_(static_cast<const std::byte*>(first)), quarter_size_(element_size * kLanes / 4) {}

  /// For a pass that works on kept values. The last quarter is left for the store, and until then repeated.
  LF_FN auto quarter(int packs) {
    const auto share = take<4 * kPacksPerLine>(packs, 1);
    quarters_taken_ = std::min(3, quarters_taken_ + 1);
    return share;
  }

  /// For the only pass between a load and a store.
  LF_FN auto most(int packs) {
    const auto share = take<kPacksPerLine>(packs, 3);
    quarters_taken_ = 3;
    return share;
  }

  /// For a pass that stores, which is most often the last and the longest.
  [[nodiscard]] LF_FN auto rest(int packs) const { return take<kPacksPerLine>(packs, 4 - quarters_taken_); }

 private:
  static constexpr int kPacksPerLine = 16 / kLanes;  // Of floats.

  template <int kPacksApart>
  [[nodiscard]] LF_FN Share<kPacksApart> take(int packs, int quarters) const {
    return {first_ + quarter_size_ * packs * quarters_taken_, quarter_size_ * kPacksApart * quarters};
  }

  const std::byte* first_;
  ptrdiff_t quarter_size_;  // In bytes, of a pack.
  int quarters_taken_ = 0;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
