#pragma once

#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

namespace lanefuse::detail::cuda {

/// How a dense streaming GEMM overlaps with its neighbours. In a model, the kernel before it is a norm or
/// attention, which leaves memory idle, so it prefetches the start of its weights. The kernel after it is
/// held back, or what that prefetches would be evicted before it is used.
class Overlap {
 public:
  /// A line is `length` of the weights' elements, of which a stage takes `step`.
  template <class T, class Stored>
  Overlap(const Factors<T>& factors, const Tiles& tiles, const Strided<Stored>& weights, int length, int step,
          int blocks_at_once) {
    constexpr int64_t kSize = sizeof(Stored);
    if (!factors.groups.is_dense() || tiles.most != tiles.across ||
        grain_of(weights, length) != Grain::kAlongK)
      return;
    first_ = reinterpret_cast<const std::byte*>(weights.data);
    pitch_ = weights.pitches.y * kSize;
    const int64_t blocks = std::min<int64_t>(tiles.most, blocks_at_once);
    const int64_t stage_bytes = ceil_div(factors.lines * blocks, tiles.most) * step * kSize;
    bytes_ = static_cast<unsigned>(std::min<int64_t>(length, ceil_div(kHeadStartBytes, stage_bytes) * step) *
                                   kSize);
    blocks_ = length > 0 ? static_cast<unsigned>(blocks) : 0;
    stages_alone_ = static_cast<int>(
        std::max<int64_t>(0, ceil_div(length, step) - ceil_div(kBytesBesideNextKernel, stage_bytes)));
  }

  /// For tiles of kLines. It may come before the wait.
  template <int kLines, class T>
  LF_DEVICE void prefetch(const Factors<T>& factors, const Tiles& tiles) const {
    if (blockIdx.x >= blocks_ || threadIdx.x >= kLines) return;
    const int32_t line =
        factors.line(static_cast<int32_t>(blockIdx.x) * tiles.columns, kLines, static_cast<int>(threadIdx.x));
    if (line >= 0) prefetch_run_to_l2(first_ + line * pitch_, bytes_);
  }

  LF_DEVICE void wait() const { wait_for_earlier_kernels(stages_alone_ == 0); }
  LF_DEVICE void after_stages(int count) const {
    if (count == stages_alone_) let_next_kernel_start();
  }

 private:
  const std::byte* first_ = nullptr;
  int64_t pitch_ = 0;
  unsigned bytes_ = 0;
  unsigned blocks_ = 0;
  int stages_alone_ = 0;
};

}  // namespace lanefuse::detail::cuda
