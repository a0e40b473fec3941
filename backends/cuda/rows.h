#pragma once

#include <lanefuse/backends/cuda/cluster.h>
#include <lanefuse/backends/cuda/job.h>
#include <lanefuse/backends/cuda/loop_tile.h>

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

/// Each team or cluster holds one row.
template <class Job>
__global__ void __launch_bounds__(kMaxTeam) cluster_kernel(const __grid_constant__ Job job) {
  const int64_t row = Grid::row_of_team(cluster_index());
  if (row >= job.grid.rows) return;
  Cluster cluster(Unlinked{}, job.grid.cluster);
  job.wait_and_run({row, rank_in_cluster()},
                   LookingAhead<typename Job::Ahead, Cluster<Unlinked>&>(job.ahead, cluster));
}

/// Each team or cluster runs the program on one row, however many windows that has.
template <class Job>
__global__ void __launch_bounds__(kMaxTeam) replay_kernel(const __grid_constant__ Job job, unsigned rounds) {
  __shared__ Replay::Memory memory;
  const unsigned blocks = job.grid.cluster;
  const unsigned rank = rank_in_cluster();
  const int64_t row = Grid::row_of_team(cluster_index());
  if (row >= job.grid.rows) return;
  if (blockIdx.x < kFirstWave) job.prefetch({row, rank});
  Replay replay(memory, rounds);
  Cluster<Replay&> cluster(replay, blocks);
  wait_for_earlier_kernels();
  replay.run([&](int64_t round) {
    job.template run_or_idle<Cluster<Replay&>&>({row, static_cast<unsigned>(round) * blocks + rank}, cluster);
    if (rounds > 1) __syncthreads();
  });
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

/// Spreads a row that one block can't hold over a cluster, if the kernel has those. It may still not fit.
template <auto kKernel, class Tile>
Grid clustered_grid(CudaStream stream, const Extent& extent) {
  const Grid alone = grid_for<Tile>(extent, kMaxTeam);
  if (alone.windows == 1 || !has_sm90_code<kKernel>(stream)) return alone;
  const int most = largest_cluster<kKernel>(stream);
  const auto team = static_cast<uint64_t>(ceil_div(extent.width, most * Tile::kElementsPerThread));
  Grid grid = grid_for<Tile>(
      extent, static_cast<int>(std::clamp<uint64_t>(std::bit_ceil(team), kSmallTeam, kMaxTeam)));
  grid.cluster = std::min<unsigned>(grid.windows, most);
  return grid;
}

/// Does nothing, and returns false, if a cluster can't hold a row.
template <class Tile, class Program, class... Operands>
bool launch_clusters(CudaStream stream, const Extent& extent, const Program& program,
                     const Operands&... operands) {
  constexpr auto kKernel = cluster_kernel<Job<TF::ENABLED, Tile, Program, Operands...>>;
  const Grid grid = clustered_grid<kKernel, Tile>(stream, extent);
  if (grid.cluster < grid.windows) return false;
  auto job = make_job<TF::ENABLED, Tile>(grid, program, operands...);
  job.look_ahead();
  launch<kKernel>(stream, grid.blocks_for_all_windows(), job.block(), job);
  return true;
}

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_replay(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  constexpr auto kKernel = replay_kernel<Job<kFusion, Tile, Program, Operands...>>;
  const Grid grid = clustered_grid<kKernel, Tile>(stream, extent);
  const auto job = make_job<kFusion, Tile>(grid, program, operands...);
  launch<kKernel>(stream, ceil_div(grid.rows, grid.teams_per_block()) * grid.cluster, job.block(), job,
                  ceil_div(grid.windows, grid.cluster));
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
    if (extent.width > kMaxWindow) {
      // More packs are slower, but not by as much as blocks that have an SM to themselves.
      using Usual = Tile<Packing, std::min(kPacksInFlight, kMaxPacks), TeamSize::kWholeWarps, kProved>;
      using Largest = Tile<Packing, kMaxPacks, TeamSize::kWholeWarps, kProved>;
      const bool is_usual = extent.width <= kMaxCluster * kMaxTeam / 2 * Usual::kElementsPerThread;
      const bool fitted = is_usual ? launch_clusters<Usual>(stream, extent, program, lowered(operands)...)
                                   : launch_clusters<Largest>(stream, extent, program, lowered(operands)...);
      if (!fitted) launch_replay<TF::ENABLED, Largest>(stream, extent, program, lowered(operands)...);
      return;
    }
    with_best_packs<Packing, kProved, TeamSize::kWholeWarps, 2, kMaxPacks,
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
