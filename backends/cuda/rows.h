#pragma once

#include <lanefuse/backends/cuda/tiling.h>

namespace lanefuse::detail::cuda {

/// Each team runs the program on one window.
template <int kMaxThreads, class Job>
__global__ void __launch_bounds__(kMaxThreads, LF_MINB(kMaxThreads)) window_kernel(const __grid_constant__ Job job) {
  const WindowIndex at = window_of_team(job.grid, blockIdx.x);
  if (at.row >= job.grid.extent.rows()) return;
  if (LF_PREFETCH && blockIdx.x < kFirstWave) job.prefetch(at);
  wait_for_earlier_kernels();
  job.run(at, Unlinked{});
}

/// Each team runs the program on one row, however many windows that has.
template <class Job>
__global__ void __launch_bounds__(kMaxTeam) replay_kernel(const __grid_constant__ Job job) {
  __shared__ Replay::Memory memory;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  wait_for_earlier_kernels();
  if (row >= job.grid.extent.rows()) return;
  Replay replay(memory, job.grid.windows);
  replay.run([&](int64_t window) {
    job.template run<Replay&>({row, window}, replay);
    if (job.grid.windows > 1) __syncthreads();
  });
}

template <TF kFusion, class Tile, int kMaxThreads, class Program, class... Operands>
void launch_windows(CudaStream stream, const Extent& extent, const Program& program, const Operands&... operands) {
  const Grid grid = grid_for<Tile>(extent, kind_of<Program>() == RowKind::kColumnwise ? tune("TEAM", 128) : kMaxThreads);
  auto job = make_job<kFusion, Tile>(grid, program, operands...);
  launch<window_kernel<kMaxThreads, decltype(job)>>(stream, blocks_for_all_windows(grid), grid.block(), job);
}

template <TF kFusion, class Program, class... Operands>
void run_rows(CudaStream stream, const Extent& extent, const Program& program, const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  constexpr int kWidth = kPackWidth<Operands...>;
  constexpr int kMaxThreads = kKind == RowKind::kReducing ? kMaxTeam : 256;
  if constexpr (kFusion == TF::ENABLED) {
    const bool fits = kKind != RowKind::kReducing || extent.width <= kMaxTeam * kMaxElementsPerThread;
    if (fits && extent.width % kWidth == 0 && (can_lower<Simd<kWidth>>(operands) && ...)) {
      const auto launch_wide = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
        launch_windows<kFusion, Tile, kMaxThreads>(stream, extent, program, lowered(operands)...);
      };
      constexpr int kMaxPacks = kMaxElementsPerThread / kWidth;
      const int64_t row_packs = extent.width / kWidth;
      if constexpr (kKind == RowKind::kReducing) {
        return with_wide_tile<kWidth, kMaxPacks, TeamSize::kAny>(packs_for_whole_rows(extent, kWidth), launch_wide);
      } else if constexpr (kKind == RowKind::kSelecting) {
        return with_wide_tile<kWidth, kMaxPacks, TeamSize::kOneWarp>(static_cast<int>(ceil_div(row_packs, kWarpSize)), launch_wide);
      } else {
        const bool fills_gpu = row_packs > kWarpSize && row_packs * extent.rows() >= (1 << 19);
        return with_wide_tile<kWidth, 4, TeamSize::kAny>(tune("PACKS", fills_gpu ? 2 : 1), launch_wide);
      }
    }
  }
  if constexpr (kKind == RowKind::kReducing) {
    const Grid grid = grid_for<GeneralTile<kWidth>>(extent, kMaxTeam);
    auto job = make_job<kFusion, GeneralTile<kWidth>>(grid, program, operands...);
    launch<replay_kernel<decltype(job)>>(stream, ceil_div(extent.rows(), grid.teams_per_block()), grid.block(), job);
  } else if constexpr (kKind == RowKind::kSelecting) {
    using WarpTile = GeneralTile<kWidth, TeamSize::kOneWarp, kMaxSelectionLength / kWarpSize>;
    launch_windows<kFusion, WarpTile, kMaxThreads>(stream, extent, program, operands...);
  } else {
    launch_windows<kFusion, GeneralTile<kWidth>, kMaxThreads>(stream, extent, program, operands...);
  }
}

}  // namespace lanefuse::detail::cuda
