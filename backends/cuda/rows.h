#pragma once

#include <lanefuse/backends/cuda/job.h>
#include <lanefuse/backends/cuda/loop_tile.h>

namespace lanefuse::detail::cuda {

/// Each team runs the program on one window. The bounds leave a thread 64 registers.
template <int kMaxThreads, class Job>
__global__ void __launch_bounds__(kMaxThreads, kMaxTeam / kMaxThreads)
    window_kernel(const __grid_constant__ Job job) {
  const WindowIndex at = window_of_team(job.grid, blockIdx.x);
  if (at.row >= job.grid.extent.rows()) return;
  if (blockIdx.x < kFirstWave) job.prefetch(at);
  job.wait_and_run(at);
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

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_windows(CudaStream stream, const Extent& extent, const Program& program,
                    const Operands&... operands) {
  constexpr int kMaxThreads = kind_of<Program>() == RowKind::kReducing ? kMaxTeam : kSmallTeamsBlock;
  const Grid grid = grid_for<Tile>(extent, kMaxThreads);
  auto job = make_job<kFusion, Tile>(grid, program, operands...);
  launch<window_kernel<kMaxThreads, decltype(job)>>(stream, blocks_for_all_windows(grid), job.block(), job);
}

template <class Packing, class Program, class... Operands>
void run_wide_rows(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  constexpr int kWidth = Packing::kWidth;
  constexpr int kMaxPacks = kMaxElementsPerThread / kWidth;
  const int64_t row_packs = extent.width / kWidth;
  const auto launch_with = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
    launch_windows<TF::ENABLED, Tile>(stream, extent, program, operands...);
  };
  if constexpr (kind_of<Program>() == RowKind::kReducing) {
    with_wide_tile<Packing, kMaxPacks, TeamSize::kAny>(packs_for_whole_rows(row_packs), launch_with);
  } else if constexpr (kind_of<Program>() == RowKind::kSelecting) {
    with_wide_tile<Packing, kMaxPacks, TeamSize::kOneWarp>(static_cast<int>(ceil_div(row_packs, kWarpSize)),
                                                           launch_with);
  } else {
    // One pack keeps enough in flight if it is large, or if there is one for each of a table's many rows.
    constexpr bool kLarge = kWidth * kTrafficOf<Operands...>.widest > 2 * kChunkBytes;
    constexpr int kPacks = kLarge || (kIsTable<Operands> || ...) ? 1 : 2;
    with_wide_tile<Packing, kPacks, TeamSize::kAny>(row_packs > kWarpSize ? kPacks : 1, launch_with);
  }
}

template <TF kFusion, class Program, class... Operands>
void run_rows(CudaStream stream, const Extent& extent, const Program& program, const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  using Packing = PackingOf<Operands...>;
  // With wrappers, a columnwise program gains too little from the wide kernels to pay for compiling them.
  if constexpr (kFusion == TF::ENABLED && (kKind != RowKind::kColumnwise || (LowersFully<Operands> && ...))) {
    const bool fits = kKind != RowKind::kReducing || extent.width <= kMaxWindow;
    if (fits && can_lower_all<Packing>(extent, operands...))
      return run_wide_rows<Packing>(stream, extent, program, lowered(operands)...);
  }
  if constexpr (kKind == RowKind::kReducing) {
    const Grid grid = grid_for<GeneralTile<Packing>>(extent, kMaxTeam);
    auto job = make_job<kFusion, GeneralTile<Packing>>(grid, program, operands...);
    launch<replay_kernel<decltype(job)>>(stream, ceil_div(extent.rows(), grid.teams_per_block()), job.block(),
                                         job);
  } else if constexpr (kKind == RowKind::kSelecting) {
    using WarpTile = GeneralTile<Packing, TeamSize::kOneWarp, kMaxSelectionLength / kWarpSize>;
    launch_windows<kFusion, WarpTile>(stream, extent, program, operands...);
  } else {
    using Tile = std::conditional_t<kTrafficOf<Operands...>.gathers, LoopTile<Packing>, GeneralTile<Packing>>;
    launch_windows<kFusion, Tile>(stream, extent, program, operands...);
  }
}

}  // namespace lanefuse::detail::cuda
