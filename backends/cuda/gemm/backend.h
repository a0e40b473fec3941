#pragma once

#include <lanefuse/backends/cuda/gemm/general.h>
#include <lanefuse/backends/cuda/gemm/hopper.h>
#include <lanefuse/backends/cuda/gemm/streaming.h>

namespace lanefuse::detail {
namespace cuda {

inline constexpr int kRowsInZeroingBlock = 8;

/// A warp for each row.
template <TF kFusion, class Write>
__global__ void __launch_bounds__(kRowsInZeroingBlock* kWarpSize)
    zero_other_rows_kernel(const __grid_constant__ RowGroups groups, const __grid_constant__ Write write) {
  const auto y = static_cast<int32_t>(blockIdx.x * kRowsInZeroingBlock + threadIdx.x / kWarpSize);
  wait_for_earlier_kernels();
  bool grouped = y >= groups.height;
  for (int group = Warp{}.lane(); group < groups.count; group += kWarpSize)
    grouped |= is_below(y - groups[group].start, groups[group].size);
  if (__any_sync(kAllLanes, grouped)) return;
  using Packing = Simd<kChunkElements<ValueOf<Write>>>;
  const ThreadFusionAdapter<Write, kFusion> row(write, {0, y});
  const auto width = static_cast<int>(extent_of(write).width);
  for (int x = Warp{}.lane() * Packing::kWidth; x < width; x += kWarpSize * Packing::kWidth) {
    row.store(Slot<Packing, false>{{}, 0, x, ::min(Packing::kWidth, width - x)},
              Packing::broadcast(ValueOf<Write>{}));
  }
}

}  // namespace cuda

template <>
struct GemmBackend<CudaStream> {
  template <class T, class Epilogue>
  static void multiply(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
    using namespace cuda;
    if constexpr (HalfFloat<T>) {
      if (has_whole_chunks(factors.rows, factors.depth) && has_whole_chunks(factors.weights, factors.depth)) {
        if (factors.groups.height <= streaming::most_rows(factors.groups.count))
          return streaming::run(stream, factors, epilogue);
        if (hopper::can_run<T, Epilogue>(stream, factors)) return hopper::run(stream, factors, epilogue);
      }
    }
    general::run(stream, factors, epilogue);
  }

  template <TF kFusion, class Write>
  static void zero_other_rows(CudaStream stream, const RowGroups& groups, const Write& write) {
    using namespace cuda;
    launch<zero_other_rows_kernel<kFusion, Write>>(stream, ceil_div(groups.height, kRowsInZeroingBlock),
                                                   {kRowsInZeroingBlock * kWarpSize}, groups, write);
  }
};

}  // namespace lanefuse::detail
