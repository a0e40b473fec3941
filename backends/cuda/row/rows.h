#pragma once

#include <lanefuse/backends/cuda/row/job.h>
#include <lanefuse/backends/cuda/row/long_rows.h>
#include <lanefuse/backends/cuda/row/loop_tile.h>

namespace lanefuse::detail::cuda {

template <RowKind kKind>
inline constexpr int kLargestTeam = kKind == RowKind::kReducing ? kMaxTeam : kSmallTeamsBlock;

/// Each team runs the program on one window. The bounds leave a thread 64 registers.
template <class Job>
__global__ void __launch_bounds__(kLargestTeam<Job::kKind>, kMaxTeam / kLargestTeam<Job::kKind>)
    window_kernel(const __grid_constant__ Job job) {
  if constexpr (Job::kKind == RowKind::kColumnwise) {
    const WindowIndex at = job.grid.window_of_team(blockIdx.x);
    if (at.row < job.grid.rows) job.wait_and_run(at, Unlinked{});
  } else {
    // Knowing that a row is one window saves each thread the arithmetic for others.
    __builtin_assume(job.grid.windows == 1);
    const int64_t row = Grid::row_of_team(blockIdx.x);
    if (row < job.grid.rows) job.wait_and_run({row, 0}, LookingAhead(job.ahead, Unlinked{}));
  }
}

template <class Job>
void launch_windows(CudaStream stream, const Job& job) {
  launch<window_kernel<Job>>(stream, job.grid.blocks_for_all_windows(), job.block(), job);
}

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_windows(CudaStream stream, const Extent& extent, const Program& program,
                    const Operands&... operands) {
  const Grid grid = grid_for<Tile>(extent, kLargestTeam<kind_of<Program>()>);
  auto job = make_job<kFusion, Tile>(grid, program, operands...);
  if (kind_of<Program>() == RowKind::kReducing) job.look_ahead();
  launch_windows(stream, job);
}

template <class Packing, class Program, class... Operands>
void run_wide_rows(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  constexpr int kWidth = Packing::kWidth;
  constexpr int kMaxPacks = kMaxElementsPerThread / kWidth;
  constexpr Proved kProved = kProvedByLowering<Operands...>;
  const auto launch_with = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
    launch_windows<TF::ENABLED, Tile>(stream, extent, program, lowered(operands)...);
  };
  if constexpr (kind_of<Program>() == RowKind::kReducing) {
    constexpr int kUsualPacks = std::min(kPacksInFlight, kMaxPacks);
    using Usual = Tile<Packing, kUsualPacks, TeamSize::kWholeWarps, kProved>;
    if (extent.width > kLargestLoneTeam * Usual::kElementsPerThread)
      return run_long_rows<Usual>(stream, extent, program, lowered(operands)...);
    with_best_packs<Packing, kProved, TeamSize::kWholeWarps, 2, kUsualPacks,
                    SmallTeamTile<Packing, kProved, kMaxPacks>>(demand_of(extent, lowered(operands)...),
                                                                launch_with);
  } else if constexpr (kind_of<Program>() == RowKind::kSelecting) {
    with_best_packs<Packing, kProved, TeamSize::kOneWarp, 1, kMaxPacks>(
        demand_of(extent, lowered(operands)...), launch_with);
  } else {
    // One pack keeps enough in flight if it is large, or if there is one for each of a table's many rows.
    constexpr bool kLarge = kWidth * kTrafficOf<Operands...>.widest > 2 * kChunkBytes;
    if constexpr (!kLarge && !(kIsTable<Operands> || ...)) {
      if (extent.width > kWarpSize * kWidth)
        return launch_with(std::type_identity<Tile<Packing, 2, TeamSize::kWholeWarps, kProved>>{});
    }
    launch_with(std::type_identity<Tile<Packing, 1, TeamSize::kAny, kProved>>{});
  }
}

template <TF kFusion, class Program, class... Operands>
void run_rows(CudaStream stream, const Extent& extent, const Program& program, const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  using Packing = PackingOf<Operands...>;
  // With wrappers, a columnwise program gains too little from the wide kernels to pay for compiling them.
  if constexpr (kFusion == TF::ENABLED && (kKind != RowKind::kColumnwise || (LowersFully<Operands> && ...))) {
    if (can_lower_all<Packing>(extent, operands...))
      return run_wide_rows<Packing>(stream, extent, program, operands...);
  }
  if constexpr (kKind == RowKind::kReducing) {
    if constexpr (kFusion == TF::ENABLED && (LowersFully<Operands> && ...)) {
      if ((can_lower<Unaligned<Packing>>(operands) && ...) &&
          launch_clusters<GeneralTileFor<kFusion, Operands...>>(stream, extent, program,
                                                                lowered(operands)...))
        return;
    }
    launch_replay<kFusion, GeneralTileFor<kFusion, Operands...>>(stream, extent, program, operands...);
  } else if constexpr (kKind == RowKind::kSelecting) {
    using WarpTile = GeneralTile<Packing, TeamSize::kOneWarp, kMaxSelectionLength / kWarpSize>;
    launch_windows<kFusion, WarpTile>(stream, extent, program, operands...);
  } else {
    using Tile = std::conditional_t<kTrafficOf<Operands...>.gathers, LoopTile<Packing>, GeneralTile<Packing>>;
    launch_windows<kFusion, Tile>(stream, extent, program, operands...);
  }
}

}  // namespace lanefuse::detail::cuda
