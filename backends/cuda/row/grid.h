#pragma once

#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/core/execution_model/row/row.h>
#include <lanefuse/core/math/divisor.h>

// How rows are cut into windows and dealt to teams. Each thread pays for this arithmetic, so the host does
// what it can of it.

namespace lanefuse::detail::cuda {

struct Grid {
  Extent extent;
  int64_t rows;
  int team;          // Threads for each window.
  int capacity;      // The length of each window but a row's last.
  unsigned windows;  // In each row.
  int last_length;
  Divisor by_windows;
  Divisor by_height;
  unsigned cluster = 1;  // Blocks that reduce together.

  Grid(const Extent& whole, int threads, int elements_per_thread)
      : extent(whole),
        rows(whole.rows()),
        team(threads),
        capacity(threads * elements_per_thread),
        windows(checked_blocks(ceil_div(whole.width, capacity))),
        last_length(static_cast<int>(whole.width - int64_t{windows - 1} * capacity)),
        by_windows(windows),
        by_height(whole.height) {}

  [[nodiscard]] int teams_per_block() const { return team > kWarpSize ? 1 : kSmallTeamsBlock / team; }
  [[nodiscard]] dim3 block() const {
    return {static_cast<unsigned>(team), static_cast<unsigned>(teams_per_block())};
  }
  [[nodiscard]] int64_t blocks_for_all_windows() const { return ceil_div(rows, teams_per_block()) * windows; }

  /// Where each row is one window.
  [[nodiscard]] static LF_DEVICE int64_t row_of_team(unsigned block) {
    return static_cast<int64_t>(uint64_t{block} * blockDim.y + threadIdx.y);
  }

  /// The window that this team takes in the given block. Only teams of several warps share a row.
  [[nodiscard]] LF_DEVICE WindowIndex window_of_team(unsigned block) const {
    const unsigned first = block / by_windows;
    return {row_of_team(first), block - first * windows};
  }

  [[nodiscard]] LF_DEVICE int length(WindowIndex at) const {
    return static_cast<unsigned>(at.window) + 1 == windows ? last_length : capacity;
  }

  /// `Index` holds any row's number.
  template <class Index>
  [[nodiscard]] LF_DEVICE Place place(WindowIndex at) const {
    const int64_t ahead = int64_t{static_cast<int>(at.window)} * capacity;
    const int64_t x = window_start(extent.width, ahead, length(at), at.from_end);
    if constexpr (sizeof(Index) == 8) return place_of(extent, at.row, x);
    const auto row = static_cast<unsigned>(at.row);
    const unsigned z = row / by_height;
    return {{x, row - z * static_cast<unsigned>(extent.height), z}, row, extent.width};
  }
};

/// The fewest threads that hold a row of `width`, up to `max_team`.
template <class Tile>
int team_for(int64_t width, int max_team) {
  const auto needed =
      static_cast<unsigned>(std::min<int64_t>(max_team, ceil_div(width, Tile::kElementsPerThread)));
  const bool part_of_warp = Tile::kSize == TeamSize::kAny && needed < kWarpSize;
  return static_cast<int>(part_of_warp ? std::bit_ceil(std::max(2U, needed))
                                       : ceil_div(needed, kWarpSize) * kWarpSize);
}

template <class Tile>
Grid grid_for(const Extent& extent, int max_team) {
  return {extent, team_for<Tile>(extent.width, max_team), Tile::kElementsPerThread};
}

}  // namespace lanefuse::detail::cuda
