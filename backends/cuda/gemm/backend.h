#pragma once

#include <lanefuse/backends/cuda/gemm/general.h>
#include <lanefuse/backends/cuda/gemm/hopper_launch.h>
#include <lanefuse/backends/cuda/gemm/streaming.h>
#include <lanefuse/backends/cuda/gemm/streaming_codes.h>

namespace lanefuse::detail {
namespace cuda {

inline constexpr int kRowsInFillingBlock = 8;

/// A warp for each row.
template <TF kFusion, class Write>
__global__ void __launch_bounds__(kRowsInFillingBlock* kWarpSize)
    fill_other_rows_kernel(const __grid_constant__ RowGroups groups, OtherRows others,
                           const __grid_constant__ Write write) {
  const auto y = static_cast<int32_t>(blockIdx.x * kRowsInFillingBlock + threadIdx.x / kWarpSize);
  wait_for_earlier_kernels();
  if (y >= groups.height) return;
  int claims = 0;  // On this row. A group that is cut makes two.
  int64_t all_rows = 0;
  bool any_is_cut = false;
  for (int group = Warp{}.lane(); group < groups.count; group += kWarpSize) {
    const Group own = groups[group];
    if (is_below(y - own.start, own.size)) claims += groups.is_cut(group) ? 2 : 1;
    all_rows += own.size;
    any_is_cut |= groups.is_cut(group);
  }
  claims = __reduce_add_sync(kAllLanes, claims);
  any_is_cut = __any_sync(kAllLanes, any_is_cut) != 0;
  // With more rows in the groups than in the result, any tile may have been left out.
  const bool has_lost_tiles = Warp{}.root(Sum<int64_t>{}, all_rows) > groups.height;
  const bool is_wrong =
      others.show_wrong_groups && (has_lost_tiles || claims > 1 || (claims == 0 && any_is_cut));
  if (!is_wrong && (claims > 0 || !others.are_zeroed)) return;

  using Value = ValueOf<Write>;
  Value fill{};
  if constexpr (std::integral<Value>) {
    if (is_wrong) fill = static_cast<Value>(-1);
  } else if constexpr (std::same_as<Widened<Value>, float>) {
    if (is_wrong) fill = lanefuse::cast<Value>(+kNan);
  }
  using Packing = Simd<kChunkElements<Value>>;
  const ThreadFusionAdapter<Write, kFusion> row(write, {0, y});
  const auto width = static_cast<int>(extent_of(write).width);
  for (int x = Warp{}.lane() * Packing::kWidth; x < width; x += kWarpSize * Packing::kWidth) {
    row.store(Slot<Packing, false>{{}, 0, x, ::min(Packing::kWidth, width - x)}, Packing::broadcast(fill));
  }
}

}  // namespace cuda

template <>
struct GemmBackend<CudaStream> {
  template <class T, class Epilogue>
  static void multiply(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
    using namespace cuda;
    const bool has_hopper = hopper::can_run<Epilogue>(stream, factors);
    if (streaming::suits(factors, has_hopper))
      return streaming::run(stream, factors, epilogue, streaming::tokens_for(factors));
    if constexpr (HalfFloat<T>) {
      if (has_hopper)
        return hopper::run(stream, factors, epilogue,
                           hopper::plan_for<Epilogue>(factors, multiprocessors(stream)));
    }
    general::run(stream, factors, epilogue, general::tokens_for(factors, multiprocessors(stream)));
  }

  template <class T, class AnyFormat, class Epilogue>
  static void multiply(CudaStream stream, const CodedFactors<T, AnyFormat>& factors,
                       const Epilogue& epilogue) {
    using namespace cuda;
    const bool has_hopper = hopper::can_run<Epilogue>(stream, factors);
    if constexpr (HalfFloat<T>) {
      if (streaming_codes::can_run(factors) && streaming_codes::suits(factors, has_hopper))
        return streaming_codes::run_in_best_shape(stream, factors, epilogue);
    }
    if constexpr (NarrowFloat<T>) {
      if (has_hopper)
        return hopper::run(stream, factors, epilogue,
                           hopper::plan_for_codes<Epilogue>(factors, multiprocessors(stream)));
    }
    if constexpr (std::same_as<T, e4m3>) {
      refuse("lanefuse",
             "on a GPU, rows of e4m3 need weights whose scales each cover 128 columns or a whole row");
    } else {
      general::run(stream, factors, epilogue, general::tokens_for(factors, multiprocessors(stream)));
    }
  }

  static bool has_fp8_unit(CudaStream stream) { return cuda::has_wgmma_code<cuda::wgmma_probe<>>(stream); }

  template <TF kFusion, class Write>
  static void fill_other_rows(CudaStream stream, const RowGroups& groups, OtherRows others,
                              const Write& write) {
    using namespace cuda;
    launch<fill_other_rows_kernel<kFusion, Write>>(stream, ceil_div(groups.height, kRowsInFillingBlock),
                                                   {kRowsInFillingBlock * kWarpSize}, groups, others, write);
  }
};

}  // namespace lanefuse::detail
