#pragma once

#include <lanefuse/backends/cuda/job.h>
#include <lanefuse/backends/cuda/look_back.h>
#include <lanefuse/core/execution_model/transform.h>

namespace lanefuse::detail::cuda {

/// A kernel, not a memset, so that it overlaps with its neighbours as the others do.
template <class Cell>
__global__ void clear_kernel(Cell* cells, int64_t count) {
  wait_for_earlier_kernels();
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) cells[index] = 0;
}

/// The first cell counts tickets, and each row's nodes follow.
template <class Link, class Job>
__global__ void __launch_bounds__(kMaxTeam)
    scan_kernel(const __grid_constant__ Job job, typename Link::Cell* cells) {
  const Grid& grid = job.grid;
  WindowIndex at = window_of_team(grid, blockIdx.x);
  if (at.row >= grid.extent.rows()) return;
  if (grid.windows > 1 || blockIdx.x < kFirstWave) job.prefetch(at);
  wait_for_earlier_kernels();
  if (grid.windows > 1) {
    // Blocks may start in any order. With tickets, a tile waits only for tiles that are already running.
    // The ticket is seldom far from the block's index, so the prefetch above hides part of the wait.
    __shared__ unsigned ticket;
    if (threadIdx.x == 0) ticket = atomicAdd(reinterpret_cast<unsigned*>(cells), 1);
    __syncthreads();
    at = window_of_team(grid, ticket);
  }
  const Link link(cells + 1 + at.row * Link::cells_per_row(grid.windows), static_cast<unsigned>(at.window),
                  static_cast<unsigned>(grid.windows));
  job.run(at, link);
}

template <TF kFusion, class Tile, class T, class... Steps>
void launch_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, const Steps&... steps) {
  using Link = LookBack<T>;
  constexpr int kTiledTeam = 512;
  static_assert(kTiledTeam >= Link::kMinThreads);
  static_assert(
      kTiledTeam * kGeneralElements >= kMinScanTile && kMaxTeam * kGeneralElements >= kMaxUntiledScan,
      "scan_scratch_bytes() counts on these");
  const bool tiled = extent.width > kMaxTeam * Tile::kElementsPerThread;
  const Grid grid = grid_for<Tile>(extent, tiled ? kTiledTeam : kMaxTeam);
  auto* const cells = reinterpret_cast<typename Link::Cell*>(scratch.data());
  if (tiled) {
    const int64_t count = 1 + extent.rows() * Link::cells_per_row(grid.windows);
    launch<clear_kernel<typename Link::Cell>>(stream, ceil_div(count, 256), {256}, cells, count);
  }
  auto job = make_job<kFusion, Tile>(grid, TransformDPP{}, steps...);
  launch<scan_kernel<Link, decltype(job)>>(stream, blocks_for_all_windows(grid), job.block(), job, cells);
}

template <TF kFusion, class T, class... Steps>
void run_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, const Steps&... steps) {
  using Packing = PackingOf<Steps...>;
  if constexpr (kFusion == TF::ENABLED) {
    if (can_lower_all<Packing>(extent, steps...)) {
      constexpr int kMaxPacks = kMaxElementsPerThread / Packing::kWidth;
      // A tile idles while it looks back, so long rows get the largest.
      return with_wide_tile<Packing, kMaxPacks, TeamSize::kAny>(
          extent.width > kMaxWindow ? kMaxPacks : packs_for_whole_rows(extent.width / Packing::kWidth),
          [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
            launch_scan<kFusion, Tile, T>(stream, extent, scratch, lowered(steps)...);
          });
    }
  }
  launch_scan<kFusion, GeneralTile<Packing>, T>(stream, extent, scratch, steps...);
}

}  // namespace lanefuse::detail::cuda
