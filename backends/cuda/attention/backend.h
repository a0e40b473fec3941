#pragma once

#include <lanefuse/backends/cuda/attention/general.h>
#include <lanefuse/backends/cuda/attention/hopper_launch.h>
#include <lanefuse/backends/cuda/attention/streaming.h>

namespace lanefuse::detail {

template <>
struct AttentionBackend<CudaStream> {
  template <class T, class Steps>
  static void attend(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
                     const AttentionOperands<T>& operands, const Steps& steps) {
    if (batch.size <= 64) return in_columns<64>(stream, scratch, batch, operands, steps);
    if (batch.size <= 128) return in_columns<128>(stream, scratch, batch, operands, steps);
    in_columns<kMaxHeadSize>(stream, scratch, batch, operands, steps);
  }

 private:
  /// It takes all of a block's threads to find out quickly what a mask hides, and the Hopper kernel's are
  /// busy.
  template <int kColumns, class T, class Steps>
  static void in_columns(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
                         const AttentionOperands<T>& operands, const Steps& steps) {
    namespace own = cuda::attention;
    if constexpr (HalfFloat<T> && !Steps::kMask) {
      if (own::streaming::suits<kColumns>(stream, batch, operands))
        return own::streaming::run<kColumns>(stream, scratch, batch, operands, steps);
      if (own::hopper::can_run<kColumns, Steps>(stream, batch, operands))
        return own::hopper::run<kColumns>(stream, scratch, batch, operands, steps);
    }
    own::general::run<kColumns>(stream, scratch, batch, operands, steps);
  }
};

}  // namespace lanefuse::detail
