#pragma once

#include <lanefuse/backends/cuda/cluster.h>
#include <lanefuse/backends/cuda/job.h>
#include <lanefuse/backends/cuda/loop_tile.h>

namespace lanefuse::detail::cuda {

/// Each team runs the program on one window. The bounds leave a thread 64 registers.
template <int kMaxThreads, class Job>
__global__ void __launch_bounds__(kMaxThreads, kMaxTeam / kMaxThreads)
    window_kernel(const __grid_constant__ Job job) {
  // Knowing that a row is one window saves each thread the arithmetic for others.
  if constexpr (Job::kKind != RowKind::kColumnwise) __builtin_assume(job.grid.windows == 1);
  const WindowIndex at = window_of_team(job.grid, blockIdx.x);
  if (at.row < job.grid.extent.rows()) job.wait_and_run(at);
}

/// Each team or cluster runs the program on one row, however many windows that has.
template <class Job>
__global__ void __launch_bounds__(kMaxTeam) replay_kernel(const __grid_constant__ Job job) {
  __shared__ Replay::Memory memory;
  const unsigned blocks = job.grid.cluster;
  const unsigned rank = blockIdx.x % blocks;
  const int64_t row = int64_t{blockIdx.x / blocks} * blockDim.y + threadIdx.y;
  const int64_t rounds = blocks == 1 ? job.grid.windows : ceil_div(job.grid.windows, kMaxCluster);
  if (row >= job.grid.extent.rows()) return;
  job.prefetch({row, rank});
  Replay replay(memory, rounds);
  Cluster<Replay&> cluster(replay, blocks);
  wait_for_earlier_kernels();
  replay.run([&](int64_t round) {
    job.template run_or_idle<Cluster<Replay&>&>({row, round * blocks + rank}, cluster);
    if (rounds > 1) __syncthreads();
  });
}

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_windows(CudaStream stream, const Extent& extent, const Program& program,
                    const Operands&... operands) {
  constexpr int kMaxThreads = kind_of<Program>() == RowKind::kReducing ? kMaxTeam : kSmallTeamsBlock;
  const Grid grid = grid_for<Tile>(extent, kMaxThreads);
  const auto job = make_job<kFusion, Tile>(grid, program, operands...);
  launch<window_kernel<kMaxThreads, std::remove_const_t<decltype(job)>>>(stream, blocks_for_all_windows(grid),
                                                                         job.block(), job);
}

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_replay(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  constexpr auto kKernel = replay_kernel<Job<kFusion, Tile, Program, Operands...>>;
  Grid grid = grid_for<Tile>(extent, kMaxTeam);
  if (grid.windows > 1 && has_sm90_code<kKernel>(stream)) {
    // Small blocks share an SM, so that one loads while another reduces.
    const auto team = static_cast<uint64_t>(ceil_div(extent.width, kMaxCluster * Tile::kElementsPerThread));
    grid = grid_for<Tile>(extent, static_cast<int>(std::clamp<uint64_t>(std::bit_ceil(team), 256, kMaxTeam)));
    grid.cluster = static_cast<unsigned>(std::min<int64_t>(grid.windows, kMaxCluster));
  }
  const auto job = make_job<kFusion, Tile>(grid, program, operands...);
  launch<kKernel>(stream, ceil_div(extent.rows(), grid.teams_per_block()) * grid.cluster, job.block(), job);
}

template <class Packing, class Program, class... Operands>
void run_wide_rows(CudaStream stream, const Extent& extent, const Program& program,
                   const Operands&... operands) {
  constexpr int kWidth = Packing::kWidth;
  constexpr int kMaxPacks = kMaxElementsPerThread / kWidth;
  constexpr Proved kProved = kProvedByLowering<Operands...>;
  const int64_t row_packs = extent.width / kWidth;
  const auto launch_with = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
    launch_windows<TF::ENABLED, Tile>(stream, extent, program, lowered(operands)...);
  };
  if constexpr (kind_of<Program>() == RowKind::kReducing) {
    if (extent.width > kMaxWindow) {
      using Largest = Tile<Packing, kMaxPacks, TeamSize::kWholeWarps, kProved>;
      return launch_replay<TF::ENABLED, Largest>(stream, extent, program, lowered(operands)...);
    }
    with_wide_tile<Packing, kProved, kMaxPacks, TeamSize::kAny>(
        packs_for_whole_rows(row_packs, extent.rows(), lowered(operands)...), launch_with);
  } else if constexpr (kind_of<Program>() == RowKind::kSelecting) {
    with_wide_tile<Packing, kProved, kMaxPacks, TeamSize::kOneWarp>(
        static_cast<int>(ceil_div(row_packs, kWarpSize)), launch_with);
  } else {
    // One pack keeps enough in flight if it is large, or if there is one for each of a table's many rows.
    constexpr bool kLarge = kWidth * kTrafficOf<Operands...>.widest > 2 * kChunkBytes;
    constexpr int kPacks = kLarge || (kIsTable<Operands> || ...) ? 1 : 2;
    with_wide_tile<Packing, kProved, kPacks, TeamSize::kAny>(row_packs > kWarpSize ? kPacks : 1, launch_with);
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
    launch_replay<kFusion, GeneralTile<Packing>>(stream, extent, program, operands...);
  } else if constexpr (kKind == RowKind::kSelecting) {
    using WarpTile = GeneralTile<Packing, TeamSize::kOneWarp, kMaxSelectionLength / kWarpSize>;
    launch_windows<kFusion, WarpTile>(stream, extent, program, operands...);
  } else {
    using Tile = std::conditional_t<kTrafficOf<Operands...>.gathers, LoopTile<Packing>, GeneralTile<Packing>>;
    launch_windows<kFusion, Tile>(stream, extent, program, operands...);
  }
}

}  // namespace lanefuse::detail::cuda
