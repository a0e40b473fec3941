#pragma once

#include <numeric>

#include <lanefuse/backends/cuda/tile.h>
#include <lanefuse/core/execution_model/workload.h>

// Chooses a kernel variant and a launch shape. None of it changes any result.

namespace lanefuse::detail::cuda {

inline constexpr int kMaxTeam = 1024;
inline constexpr int kMaxElementsPerThread = 32;  // More would spill at kMaxTeam threads.

/// The fewest elements that make whole 128-bit accesses in every operand.
template <class... Operands>
inline constexpr int kPackWidth = std::max({4, static_cast<int>(16 / std::gcd(size_t{16}, packed_element_size<Operands>()))...});

/// How rows are cut into windows and dealt to teams.
struct Grid {
  Extent extent;
  int64_t windows;  // In each row.
  int team;         // Threads for each window.

  [[nodiscard]] int teams_per_block() const { return team > kWarpSize ? 1 : kSmallTeamsBlock / team; }
  [[nodiscard]] dim3 block() const { return {static_cast<unsigned>(team), static_cast<unsigned>(teams_per_block())}; }
};

/// Teams just large enough for a row, or of `max_team` threads if that takes several windows.
template <class Tile>
Grid grid_for(const Extent& extent, int max_team) {
  const auto needed = static_cast<unsigned>(std::min<int64_t>(max_team, ceil_div(extent.width, Tile::kElementsPerThread)));
  const bool part_of_warp = Tile::kSize == TeamSize::kAny && needed < kWarpSize;
  const auto team = static_cast<int>(part_of_warp ? std::bit_ceil(needed) : ceil_div(needed, kWarpSize) * kWarpSize);
  return {extent, ceil_div(extent.width, team * Tile::kElementsPerThread), team};
}

struct WindowIndex {
  int64_t row;
  int64_t window;
};

/// The window that this team takes in the given block. Only teams of several warps share a row.
LF_DEVICE WindowIndex window_of_team(const Grid& grid, unsigned block) {
  if (grid.windows == 1) return {int64_t{block} * blockDim.y + threadIdx.y, 0};
  const unsigned row = block / static_cast<unsigned>(grid.windows);
  return {row, block - row * static_cast<unsigned>(grid.windows)};
}

inline int64_t blocks_for_all_windows(const Grid& grid) { return ceil_div(grid.extent.rows(), grid.teams_per_block()) * grid.windows; }

/// All that a kernel is given.
template <TF kFusion, class Tile, class Program, class... Operands>
struct Job {
  Grid grid;
  Program program;
  std::tuple<Operands...> operands;

  /// Runs the program on one window.
  template <class Link>
  LF_DEVICE void run(WindowIndex at, Link link) const {
    with_window(at, [&](const Tile& tile, const Place& place, const auto&... operand) {
      run_window<kFusion, Link>(tile, link, place, program, operand...);
    });
  }

  /// Starts a window's inputs on their way to L2. That is safe before earlier kernels have finished, since
  /// their writes go through L2 too.
  LF_DEVICE void prefetch(WindowIndex at) const {
    with_window(at, [&](const Tile& tile, const Place& place, const auto&... operand) { (prefetch(tile, place.start, operand), ...); });
  }

 private:
  template <class Body>
  LF_DEVICE void with_window(WindowIndex at, const Body& body) const {
    const int capacity = grid.team * Tile::kElementsPerThread;
    const int64_t start = at.window * capacity;
    const Tile tile(static_cast<int>(lanefuse::min(grid.extent.width - start, capacity)));
    std::apply([&](const auto&... operand) { body(tile, place_of(grid.extent, at.row, start), operand...); }, operands);
  }

  template <class Operand>
  static LF_DEVICE void prefetch(const Tile& tile, Position start, const Operand& operand) {
    if constexpr (kIsPitched<Operand> && MemoryTraits<Operand>::kReads) {
#pragma unroll
      for (int pack = 0; pack < Tile::kPacks; ++pack) {
        const auto slot = tile.template slot<true>(pack);
        if (slot.count > 0) asm volatile("prefetch.global.L2 [%0];" ::"l"(operand.address(start) + slot.x));
      }
    }
  }
};

/// About as many blocks as an H100 runs at once. Later ones have no earlier kernel to wait for.
inline constexpr unsigned kFirstWave = 1056;

template <TF kFusion, class Tile, class Program, class... Operands>
Job<kFusion, Tile, Program, Operands...> make_job(const Grid& grid, const Program& program, const Operands&... operands) {
  return {grid, program, {operands...}};
}

/// Handles any strides, alignment and length.
template <int kWidth, TeamSize kSize = TeamSize::kAny, int kElements = 8>
using GeneralTile = Tile<kWidth, std::max(1, kElements / kWidth), kSize, false>;

/// Calls `launch(std::type_identity<Tile>)` with the tile for lowered operands that has at least `packs` packs
/// a thread, or else the most that there is.
template <int kWidth, int kMaxPacks, TeamSize kSize, int kPacks = 1, class Launch>
void with_wide_tile(int packs, const Launch& launch) {
  if constexpr (kPacks < kMaxPacks) {
    if (packs > kPacks) return with_wide_tile<kWidth, kMaxPacks, kSize, 2 * kPacks>(packs, launch);
  }
  // A row that fills no warp has one pack a thread, so only that kernel needs smaller teams.
  constexpr TeamSize kTeam = kSize == TeamSize::kAny && kPacks > 1 ? TeamSize::kWholeWarps : kSize;
  launch(std::type_identity<Tile<kWidth, kPacks, kTeam, true>>{});
}

/// Packs a thread, for rows that one team holds whole.
inline int packs_for_whole_rows(const Extent& extent, int pack_width) {
  if (tune("PACKS", 0)) return std::max<int>(tune("PACKS", 0), ceil_div(extent.width / pack_width, kMaxTeam));
  const int64_t row_packs = extent.width / pack_width;
  if (row_packs <= kWarpSize) return 1;
  return static_cast<int>(std::max(std::clamp<int64_t>(ceil_div(row_packs, 256), 2, 4), ceil_div(row_packs, kMaxTeam)));
}

}  // namespace lanefuse::detail::cuda
