#pragma once

#include <numeric>

#include <lanefuse/backends/cuda/lowering.h>
#include <lanefuse/backends/cuda/tile.h>
#include <lanefuse/core/execution_model/workload.h>

// Chooses a kernel variant and a launch shape. None of it changes any result.

namespace lanefuse::detail::cuda {

inline constexpr int kMaxTeam = 1024;
inline constexpr int kMaxElementsPerThread = 32;  // More would spill at kMaxTeam threads.
inline constexpr int kMaxWindow = kMaxTeam * kMaxElementsPerThread;

/// The fewest elements that make whole 128-bit accesses in every operand.
template <class... Operands>
inline constexpr int kNarrowestPackWidth =
    static_cast<int>(kChunkBytes / std::gcd(kChunkBytes, kTrafficOf<Operands...>.common_size));

template <class... Operands>
using PackingOf = Simd<std::max(4, kNarrowestPackWidth<Operands...>), kTrafficOf<Operands...>.widest_written>;

/// How rows are cut into windows and dealt to teams.
struct Grid {
  Extent extent;
  int64_t windows;       // In each row.
  int team;              // Threads for each window.
  unsigned cluster = 1;  // Blocks that reduce together.

  [[nodiscard]] int teams_per_block() const { return team > kWarpSize ? 1 : kSmallTeamsBlock / team; }
  [[nodiscard]] dim3 block() const {
    return {static_cast<unsigned>(team), static_cast<unsigned>(teams_per_block())};
  }
};

/// Teams just large enough for a row, or of `max_team` threads if that takes several windows.
template <class Tile>
Grid grid_for(const Extent& extent, int max_team) {
  const auto needed =
      static_cast<unsigned>(std::min<int64_t>(max_team, ceil_div(extent.width, Tile::kElementsPerThread)));
  const bool part_of_warp = Tile::kSize == TeamSize::kAny && needed < kWarpSize;
  const auto team =
      static_cast<int>(part_of_warp ? std::bit_ceil(needed) : ceil_div(needed, kWarpSize) * kWarpSize);
  return {extent, ceil_div(extent.width, team * Tile::kElementsPerThread), team};
}

/// The window that this team takes in the given block. Only teams of several warps share a row.
LF_DEVICE WindowIndex window_of_team(const Grid& grid, unsigned block) {
  if (grid.windows == 1) return {int64_t{block} * blockDim.y + threadIdx.y, 0};
  const unsigned row = block / static_cast<unsigned>(grid.windows);
  return {row, block - row * static_cast<unsigned>(grid.windows)};
}

inline int64_t blocks_for_all_windows(const Grid& grid) {
  return ceil_div(grid.extent.rows(), grid.teams_per_block()) * grid.windows;
}

inline constexpr int kGeneralElements = 8;

/// Handles any strides, alignment and length.
template <class Packing, TeamSize kSize = TeamSize::kAny, int kElements = kGeneralElements>
using GeneralTile = Tile<Packing, std::max(1, kElements / Packing::kWidth), kSize, Proved::kNothing>;

template <class... Operands>
inline constexpr Proved kProvedByLowering =
    (AlwaysWide<Operands> && ...) ? Proved::kAllWide : Proved::kWholePacks;

/// Calls `launch(std::type_identity<Tile>)` with the tile for lowered operands that has at least `packs`
/// packs a thread, or else the most that there is.
template <class Packing, Proved kProved, int kMaxPacks, TeamSize kSize, int kPacks = 1, class Launch>
void with_wide_tile(int packs, const Launch& launch) {
  if constexpr (kPacks < kMaxPacks) {
    if (packs > kPacks) return with_wide_tile<Packing, kProved, kMaxPacks, kSize, 2 * kPacks>(packs, launch);
  }
  // A row that fills no warp has one pack a thread, so only that kernel needs smaller teams.
  constexpr TeamSize kTeam = kSize == TeamSize::kAny && kPacks > 1 ? TeamSize::kWholeWarps : kSize;
  launch(std::type_identity<Tile<Packing, kPacks, kTeam, kProved>>{});
}

/// Packs a thread, for rows that one team holds whole: two while 256 threads suffice, then four, and more
/// only if the row would not fit otherwise. Each thread pays for its addresses and shuffles, so one is
/// slower; and where many rows each move little, 128 threads are the better limit.
template <class... Lowered>
int packs_for_whole_rows(int64_t row_packs, int64_t rows, const Lowered&... operands) {
  if (row_packs <= kWarpSize) return 1;
  const bool light = rows >= 512 && (int{has_rows_of_its_own(operands)} + ...) <= 2;
  if (row_packs <= 2 * int64_t{light ? 128 : 256}) return 2;
  return static_cast<int>(std::max<int64_t>(4, ceil_div(row_packs, kMaxTeam)));
}

/// Whether rows are whole packs, and every plain view is aligned.
template <class Packing, class... Operands>
bool can_lower_all(const Extent& extent, const Operands&... operands) {
  return extent.width % Packing::kWidth == 0 && std::in_range<int32_t>(extent.rows()) &&
         (can_lower<Packing>(operands) && ...);
}

}  // namespace lanefuse::detail::cuda
