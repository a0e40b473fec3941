#pragma once

#include <tuple>

#include <lanefuse/backends/cuda/tiling.h>

namespace lanefuse::detail::cuda {

/// About as many blocks as an H100 runs at once. Later ones have no earlier kernel to wait for.
inline constexpr unsigned kFirstWave = 1056;

/// Waits for earlier kernels only once the operands are bound.
template <class Program>
struct AfterWaiting {
  static constexpr RowKind kKind = kind_of<Program>();
  const Program& program;

  template <class Row, class... Bound>
  LF_DEVICE void exec(Row& row, const Bound&... bound) const {
    wait_for_earlier_kernels();
    program.exec(row, bound...);
  }
};

/// All that a kernel is given.
template <TF kFusion, class Tile, class Program, class... Operands>
struct Job {
  Grid grid;
  Program program;
  std::tuple<Operands...> operands;

  /// A selection takes most of the shared memory itself.
  [[nodiscard]] Block block() const {
    const bool selects = kind_of<Program>() == RowKind::kSelecting;
    return {grid.block(), selects ? 0 : staging_bytes(Tile::Simd::kLargestStore, grid.block())};
  }

  /// Runs the program on one window.
  template <class Link>
  LF_DEVICE void run(WindowIndex at, Link link) const {
    with_window(at, [&](const Tile& tile, const Place& place, const auto&... operand) {
      run_window<kFusion, Link>(tile, link, place, program, operand...);
    });
  }

  /// Waits for earlier kernels and runs a window that stands alone. A tile that prefetches as it binds does
  /// so first, if that reads no memory.
  LF_DEVICE void wait_and_run(WindowIndex at) const {
    if constexpr (PrefetchesReads<Tile> && (traffic_of<Unmarked<Operands>>().fixed_geometry && ...)) {
      with_window(at, [&](const Tile& tile, const Place& place, const auto&... operand) {
        run_window<kFusion>(tile, Unlinked{}, place, AfterWaiting<Program>{program}, operand...);
      });
    } else {
      wait_for_earlier_kernels();
      run(at, Unlinked{});
    }
  }

  /// Starts a window's inputs on their way to L2. That is safe before earlier kernels have finished, since
  /// their writes go through L2 too.
  LF_DEVICE void prefetch(WindowIndex at) const {
    with_window(at, [&](const Tile& tile, const Place& place, const auto&... operand) {
      (prefetch(tile, place.start, operand), ...);
    });
  }

 private:
  template <class Body>
  LF_DEVICE void with_window(WindowIndex at, const Body& body) const {
    const int capacity = grid.team * Tile::kElementsPerThread;
    const int64_t start = at.window * capacity;
    const Tile tile(static_cast<int>(lanefuse::min(grid.extent.width - start, capacity)));
    std::apply([&](const auto&... operand) { body(tile, place_of(grid.extent, at.row, start), operand...); },
               operands);
  }

  template <class Operand>
  static LF_DEVICE void prefetch(const Tile& tile, Position start, const Operand& operand) {
    if constexpr (kIsPitched<Operand> && MemoryTraits<Operand>::kReads) {
#pragma unroll
      for (int pack = 0; pack < Tile::kPacks; ++pack) {
        const auto slot = tile.template slot<true>(pack);
        if (slot.count > 0) prefetch_to_l2(operand.address(start) + slot.x);
      }
    }
  }
};

template <TF kFusion, class Tile, class Program, class... Operands>
Job<kFusion, Tile, Program, Operands...> make_job(const Grid& grid, const Program& program,
                                                  const Operands&... operands) {
  return {grid, program, {operands...}};
}

}  // namespace lanefuse::detail::cuda
