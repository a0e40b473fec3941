#pragma once

#include <lanefuse/backends/cuda/reduce/cluster.h>
#include <lanefuse/backends/cuda/row/job.h>
#include <lanefuse/backends/cuda/row/replay_log.h>
#include <lanefuse/backends/cuda/row/spills.h>

// Reducing programs on rows that are spread over a cluster, or too long even for that.

namespace lanefuse::detail::cuda {

template <class Tile>
inline constexpr bool kIsOversized = Tile::kElementsPerThread > kMaxElementsPerThread;

struct ClusterBounds {
  int team;
  int blocks_per_sm;
  bool spills;  ///< To shared memory. That needs a bound near the size of the teams.
};

/// An oversized tile gets 80 registers instead of 64, with which an SM holds 1.5 times as many elements. So
/// does one that realigns its packs.
template <class Job, class Tile = typename Job::Tile>
inline constexpr ClusterBounds kBoundsOf =
    Job::kRegisters > 64                    ? ClusterBounds{kLargestLoneTeam, 1, false}
    : kIsOversized<Tile> || Tile::kRealigns ? ClusterBounds{kSmallTeam, 3, true}
    : Tile::kPacks > kPacksInFlight         ? ClusterBounds{kMaxTeam / 2, 2, true}
                                            : ClusterBounds{kMaxTeam, 0, false};

/// Each team or cluster holds one row.
template <class Job, class Tile = typename Job::Tile>
__global__ void __launch_bounds__(kBoundsOf<Job>.team, kBoundsOf<Job>.blocks_per_sm)
    cluster_kernel(const __grid_constant__ Job job) {
  if constexpr (kBoundsOf<Job>.spills && kMaySpillToShared<Tile>) spill_to_shared_memory();
  const int64_t row = Grid::row_of_team(cluster_index());
  if (row >= job.grid.rows) return;
  Cluster cluster(Unlinked{}, job.grid.cluster);
  job.wait_and_run({row, rank_in_cluster()},
                   LookingAhead<typename Job::Ahead, Cluster<Unlinked>&>(job.ahead, cluster));
}

/// Each team or cluster runs the program on one row, however many windows that has.
template <class Job>
__global__ void __launch_bounds__(kMaxTeam, 1)
    replay_kernel(const __grid_constant__ Job job, unsigned rounds) {
  // Not for a general tile, which also takes short rows in small teams.
  if constexpr (Job::Tile::kSize == TeamSize::kWholeWarps && kMaySpillToShared<typename Job::Tile>)
    spill_to_shared_memory();
  __shared__ ReplayLog log;
  const unsigned blocks = job.grid.cluster;
  const unsigned rank = rank_in_cluster();
  const int64_t row = Grid::row_of_team(cluster_index());
  if (row >= job.grid.rows) return;
  if (blockIdx.x < kFirstWave) job.prefetch({row, rank});
  wait_for_earlier_kernels();
  // A replay does not inline the program, which then finds its operands in memory and not as constants.
  if (!Job::kFewKernels && rounds == 1) {
    Cluster cluster(Unlinked{}, blocks);
    return job.template run_or_idle<Cluster<Unlinked>&>({row, rank}, cluster);
  }
  Replay replay(log, rounds);
  Cluster<Replay<ReplayLog>&> cluster(replay, blocks);
  replay.run(
      [&job, &cluster, row, blocks, rank](int64_t round) {
        job.template run_or_idle<decltype(cluster)&>({row, static_cast<unsigned>(round) * blocks + rank},
                                                     cluster);
      },
      [rounds] {
        if (rounds > 1) __syncthreads();
      });
}

/// Spreads a long row over a cluster of small teams, if the kernel has those. It may still not fit.
template <auto kKernel, class Tile>
Grid clustered_grid(CudaStream stream, const Extent& extent, int max_team, bool is_light) {
  const Grid alone = grid_for<Tile>(extent, max_team);
  const bool about_one_row_per_sm = alone.rows > kMultiprocessors / 3 && alone.rows <= kMultiprocessors;
  if (alone.windows == 1 && (alone.team <= kLargestLoneTeam || about_one_row_per_sm)) return alone;
  if (!has_sm90_code<kKernel>(stream)) return alone;
  const int most = largest_cluster<kKernel>(stream);
  const auto needed = static_cast<uint64_t>(ceil_div(extent.width, most * Tile::kElementsPerThread));
  auto team = std::max<uint64_t>(std::bit_ceil(needed), is_light ? kSmallestClusterTeam : kSmallTeam);
  // A row that no cluster holds is replayed. If there are many, two teams then share an SM.
  if (team > kMaxTeam && is_light && alone.rows * most > kMultiprocessors) team = kLargestLoneTeam;
  Grid grid = grid_for<Tile>(extent, static_cast<int>(std::min<uint64_t>(team, max_team)));
  grid.cluster = std::min<unsigned>(grid.windows, most);
  return grid;
}

template <class Job>
void launch_clusters(CudaStream stream, const Job& job) {
  launch<cluster_kernel<Job>>(stream, job.grid.blocks_for_all_windows(), job.block(), job);
}

/// Does nothing, and returns false, if a cluster can't hold a row in this tile.
template <class Tile, class Program, class... Operands>
bool launch_clusters(CudaStream stream, const Extent& extent, const Program& program,
                     const Operands&... operands) {
  using Own = Job<TF::ENABLED, Tile, Program, Operands...>;
  constexpr auto kKernel = cluster_kernel<Own>;
  if (kIsOversized<Tile> && spilled_bytes<kKernel>(stream) > kMostSpilledBytes) return false;
  const Grid grid = clustered_grid<kKernel, Tile>(stream, extent, kBoundsOf<Own>.team,
                                                  demand_of(extent, operands...).is_light);
  if (grid.cluster < grid.windows) return false;
  auto job = make_job<TF::ENABLED, Tile>(grid, program, operands...);
  job.look_ahead();
  launch_clusters(stream, job);
  return true;
}

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_replay(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  constexpr auto kKernel = replay_kernel<Job<kFusion, Tile, Program, Operands...>>;
  const Grid grid =
      clustered_grid<kKernel, Tile>(stream, extent, kMaxTeam, demand_of(extent, operands...).is_light);
#ifdef LANEFUSE_DETAIL_DRAFT_KERNELS  // They inline nothing, so a replay could not leave the program.
  if (grid.windows > grid.cluster)
    refuse("execute_rows", "rows of ", extent.width, " elements need kernels built without --Ofast-compile");
#endif
  const auto job = make_job<kFusion, Tile>(grid, program, operands...);
  launch<kKernel>(stream, ceil_div(grid.rows, grid.teams_per_block()) * grid.cluster, job.block(), job,
                  ceil_div(grid.windows, grid.cluster));
}

/// For lowered operands. More packs than the `Usual` tile's are slower, but not by as much as larger teams.
template <class Usual, class Program, class... Operands>
void run_long_rows(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  using Packing = typename Usual::Simd;
  using Largest = typename Usual::template WithPacks<kMaxElementsPerThread / Packing::kWidth>;
  using Oversized = typename Usual::template WithPacks<2 * Largest::kPacks, Compact<Packing>>;
  if (extent.width <= kMaxCluster * kSmallTeam * Usual::kElementsPerThread) {
    if (launch_clusters<Usual>(stream, extent, program, operands...)) return;
  } else if constexpr (Largest::kPacks == kPacksInFlight && Usual::kAllWide && kMaySpillToShared<Oversized>) {
    if (launch_clusters<Oversized>(stream, extent, program, operands...)) return;
  }
  if (!launch_clusters<Largest>(stream, extent, program, operands...))
    launch_replay<TF::ENABLED, Largest>(stream, extent, program, operands...);
}

}  // namespace lanefuse::detail::cuda
