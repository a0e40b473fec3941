#pragma once

#include <lanefuse/backends/cuda/job.h>
#include <lanefuse/backends/cuda/look_back.h>
#include <lanefuse/core/execution_model/transform.h>

namespace lanefuse::detail::cuda {

template <class Link, bool kMayReverse, class Job>
__global__ void __launch_bounds__(kMaxTeam)
    scan_kernel(const __grid_constant__ Job job, Cell* cells, bool reverse) {
  reverse = reverse && kMayReverse;
  const Grid& grid = job.grid;
  WindowIndex at = window_of_team(grid, blockIdx.x);
  if (at.row >= grid.extent.rows()) return;
  if (grid.windows > 1 || blockIdx.x < kFirstWave) job.prefetch({at.row, at.window, reverse});
  wait_for_earlier_kernels();
  if (grid.windows > 1) at = window_of_team(grid, take_ticket(cells));
  const Link link(cells + at.row * Link::cells_per_row(grid.windows), static_cast<unsigned>(at.window),
                  static_cast<unsigned>(grid.windows));
  job.run({at.row, at.window, reverse}, link);
}

template <TF kFusion, class Tile, bool kMayReverse, class T, class... Steps>
void launch_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, bool reverse,
                 const Steps&... steps) {
  using Link = LookBack<T>;
  constexpr int kTiledTeam = 256;
  static_assert(kTiledTeam >= Link::kMinThreads);

  static_assert(
      kTiledTeam * kGeneralElements >= kMinScanTile && kMaxTeam * kGeneralElements >= kMaxUntiledScan,
      "scan_scratch_bytes() counts on these");
  const bool tiled = extent.width > kMaxTeam * Tile::kElementsPerThread;
  const Grid grid = grid_for<Tile>(extent, tiled ? kTiledTeam : kMaxTeam);
  Cell* const cells =
      tiled ? cleared_cells(stream, scratch, extent.rows() * Link::cells_per_row(grid.windows)) : nullptr;
  auto job = make_job<kFusion, Tile>(grid, TransformDPP{}, steps...);
  launch<scan_kernel<Link, kMayReverse, decltype(job)>>(stream, blocks_for_all_windows(grid), job.block(),
                                                        job, cells, reverse);
}

template <TF kFusion, class Op, class... Steps>
void run_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, const Scan<Op>& scan,
              const Steps&... steps) {
  using T = CombinedBy<Op>;
  using Packing = PackingOf<Steps...>;
  if constexpr (kFusion == TF::ENABLED) {
    if (can_lower_all<Packing>(extent, steps...)) {
      constexpr Proved kProved = kProvedByLowering<Steps...>;
      // The common scans get a tile for each length. A choice of direction would cost them a sixth of their
      // speed.
      if constexpr (sizeof(T) <= 4) {
        constexpr int kMaxPacks = kMaxElementsPerThread / Packing::kWidth;
        // A tile idles while it looks back, so long rows get the largest.
        const int packs = extent.width > kMaxWindow ? kMaxPacks
                                                    : packs_for_whole_rows(extent.width / Packing::kWidth,
                                                                           extent.rows(), lowered(steps)...);
        const auto launch_with = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
          launch_scan<kFusion, Tile, false, T>(stream, extent, scratch, false, lowered(steps)...);
        };
        if (!scan.reverse)
          return with_wide_tile<Packing, kProved, kMaxPacks, TeamSize::kAny>(packs, launch_with);
      }
      constexpr int kPacks = std::max(1, (sizeof(T) <= 8 ? 2 : 1) * kGeneralElements / Packing::kWidth);
      return launch_scan<kFusion, Tile<Packing, kPacks, TeamSize::kAny, kProved>, true, T>(
          stream, extent, scratch, scan.reverse, lowered(steps)...);
    }
  }
  launch_scan<kFusion, GeneralTile<Packing>, true, T>(stream, extent, scratch, scan.reverse, steps...);
}

}  // namespace lanefuse::detail::cuda
