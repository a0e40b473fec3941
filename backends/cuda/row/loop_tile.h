#pragma once

#include <lanefuse/backends/cuda/row/tiling.h>

namespace lanefuse::detail {

template <class T>
LF_DEVICE void prefetch_sample(const T* first, int32_t stride, Hint<int32_t> x) {
  cuda::prefetch_to_l2(advanced(first, x.upcoming * stride));
}

}  // namespace lanefuse::detail

namespace lanefuse::detail::cuda {

/// A window for a columnwise program that gathers. One gathered pack fills a thread's registers, so it takes
/// its packs in a loop, and prefetches to have their loads in flight together.
template <class Primitives>
class LoopTile {
  static constexpr int kWidth = Primitives::kWidth;

 public:
  using Simd = Primitives;
  using RowIndex = int64_t;
  static constexpr int kPacks = 2;  // With one, finding the rows costs more than sampling them.
  static constexpr int kElementsPerThread = kWidth * kPacks;
  static constexpr TeamSize kSize = TeamSize::kAny;
  static constexpr bool kPrefetchesReads = true;

  LF_DEVICE explicit LoopTile(int length, bool /*from_end*/ = false) : length_(length) {}

  [[nodiscard]] LF_DEVICE int length() const { return length_; }
  [[nodiscard]] static LF_DEVICE LoopTile cut_to(int length) { return LoopTile(length); }
  static LF_DEVICE bool is_leader() { return threadIdx.x == 0; }

  template <class Expr, class Sink, class... Targets>
  LF_DEVICE void evaluate(const Expr& expr, const Sink& sink, const Targets&... targets) const {
    bool wide = length_ % kWidth == 0;
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack) {
      const int count = x_of(pack) < length_ ? kWidth : 0;
      wide = wide && expr.template is_wide<Simd>(x_of(pack), count) &&
             (targets.template is_wide<Simd>(x_of(pack), count) && ...);
    }
    Team<kPacks, kSize>().all_in_warp(wide) ? evaluate_as<true>(expr, sink) : evaluate_as<false>(expr, sink);
  }

  /// Between them, the threads ask for the whole window.
  static LF_DEVICE void prefetch_read(const auto& adapter) {
    adapter.prefetch(static_cast<int>(threadIdx.x) * kElementsPerThread);
  }

 private:
  static LF_DEVICE int x_of(int pack) { return static_cast<int>(threadIdx.x + pack * blockDim.x) * kWidth; }

  template <bool kWhole, class Expr, class Sink>
  LF_DEVICE void evaluate_as(const Expr& expr, const Sink& sink) const {
#pragma unroll 1
    for (int pack = 0; x_of(pack) < length_; ++pack) {
      const Slot<Simd, kWhole> slot{
          {}, pack, x_of(pack), kWhole ? kWidth : ::min(kWidth, length_ - x_of(pack))};
      sink(slot, expr.at(slot));
    }
  }

  int length_;
};
static_assert(WindowTile<LoopTile<Simd<4>>>);

}  // namespace lanefuse::detail::cuda
