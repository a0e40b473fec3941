#pragma once

#include <lanefuse/backends/cuda/row/job.h>
#include <lanefuse/backends/cuda/scan/look_back.h>
#include <lanefuse/core/execution_model/transform/transform.h>

namespace lanefuse::detail::cuda {

static_assert(CarryingLink<LookBack<float>> && ScanningTile<GeneralTile<Simd<4>>, LookBack>);

/// Tiles go down all rows before they go along them, so that a tile's predecessors have a head start.
LF_DEVICE WindowIndex tile_in_turn(const Grid& grid, const Divisor& by_rows, unsigned turn) {
  const unsigned window = turn / by_rows;
  return {turn - window * static_cast<unsigned>(grid.rows), window};
}

template <class Link, bool kMayReverse, class Job>
__global__ void __launch_bounds__(kMaxTeam)
    scan_kernel(const __grid_constant__ Job job, Cell* cells, Divisor by_rows, bool reverse) {
  reverse = reverse && kMayReverse;
  const Grid& grid = job.grid;
  const bool tiled = grid.windows > 1;
  WindowIndex at =
      tiled ? tile_in_turn(grid, by_rows, blockIdx.x) : WindowIndex{Grid::row_of_team(blockIdx.x), 0};
  if (at.row >= grid.rows) return;
  at.from_end = reverse;
  if (tiled || blockIdx.x < kFirstWave) job.prefetch(at);
  wait_for_earlier_kernels();
  if (tiled) at = tile_in_turn(grid, by_rows, take_ticket(cells));
  const Link link(cells + at.row * Link::cells_per_row(grid.windows), static_cast<unsigned>(at.window),
                  grid.windows);
  job.run({at.row, at.window, reverse}, LookingAhead(job.ahead, link));
}

template <TF kFusion, class Tile, bool kMayReverse, class Op, class... Steps>
void launch_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, bool reverse,
                 const Steps&... steps) {
  using Link = LookBack<Joined<Op>>;
  static_assert(kSmallTeam >= Link::kMinThreads);
  static_assert(
      kSmallTeam * kGeneralElements >= kMinScanTile && kMaxTeam * kGeneralElements >= kMaxUntiledScan,
      "scan_scratch_bytes() counts on these");
  const bool tiled = extent.width > kMaxTeam * Tile::kElementsPerThread;
  const Grid grid = grid_for<Tile>(extent, tiled ? kSmallTeam : kMaxTeam);
  Cell* const cells =
      tiled ? cleared_cells(stream, scratch, extent.rows() * Link::cells_per_row(grid.windows)) : nullptr;
  auto job = make_job<kFusion, Tile>(grid, TransformDPP{}, steps...);
  if (!tiled || (grid.rows == 1 && !reverse)) job.look_ahead();
  launch<scan_kernel<Link, kMayReverse, decltype(job)>>(stream, grid.blocks_for_all_windows(), job.block(),
                                                        job, cells, Divisor(grid.rows), reverse);
}

template <TF kFusion, class Op, class... Steps>
void run_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, const Scan<Op>& scan,
              const Steps&... steps) {
  using T = CombinedBy<Op>;
  static_assert(sizeof(T) <= 128, "lanefuse: on a GPU, a scan takes values of at most 128 bytes");
  using Packing = PackingOf<Steps...>;
  if constexpr (kFusion == TF::ENABLED) {
    if (can_lower_all<Packing>(extent, steps...)) {
      constexpr Proved kProved = kProvedByLowering<Steps...>;
      // Larger values leave registers for fewer elements.
      constexpr int kElements =
          std::max<int>(kGeneralElements, kMaxElementsPerThread / kRegistersPerElement<Scan<Op>>);
      constexpr int kMaxPacks = std::max(1, kElements / Packing::kWidth);
      using AnyTeam = SmallTeamTile<Packing, kProved, kMaxPacks>;
      // The common scans get a tile for each length. A choice of direction would cost them a sixth of their
      // speed.
      if constexpr (sizeof(T) <= 8) {
        const auto forward = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
          // A wider value shares this tile's kernel with the reverse scans.
          constexpr bool kMayReverse = sizeof(T) > 4 && std::same_as<Tile, AnyTeam>;
          launch_scan<kFusion, Tile, kMayReverse, Op>(stream, extent, scratch, false, lowered(steps)...);
        };
        if (!scan.reverse)
          return with_best_packs<Packing, kProved, TeamSize::kWholeWarps, sizeof(T) <= 4 ? 2 : kMaxPacks,
                                 kMaxPacks, AnyTeam>(demand_of(extent, lowered(steps)...), forward);
      }
      return launch_scan<kFusion, AnyTeam, true, Op>(stream, extent, scratch, scan.reverse,
                                                     lowered(steps)...);
    }
  }
  using General = std::conditional_t<sizeof(T) <= 4, GeneralTileFor<kFusion, Steps...>, GeneralTile<Packing>>;
  launch_scan<kFusion, General, true, Op>(stream, extent, scratch, scan.reverse, steps...);
}

}  // namespace lanefuse::detail::cuda
