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

/// A program and its operands, as a kernel is given them.
template <TF kFusion, class Program, class... Operands>
struct Task {
  static constexpr bool kFixedGeometry = (traffic_of<Unmarked<Operands>>().fixed_geometry && ...);
  Program program;
  std::tuple<Operands...> operands;

  template <class Link, class Tile, class Runner>
  LF_DEVICE void run(const Tile& tile, Link link, const Place& place, const Runner& runner) const {
    std::apply(
        [&](const auto&... operand) { run_window<kFusion, Link>(tile, link, place, runner, operand...); },
        operands);
  }

  /// Starts a window's inputs on their way to L2. That is safe before earlier kernels have finished, since
  /// their writes go through L2 too.
  template <class Tile>
  LF_DEVICE void prefetch(const Tile& tile, Position start) const {
    std::apply([&](const auto&... operand) { (prefetch(tile, start, operand), ...); }, operands);
  }

 private:
  template <class Tile, class Operand>
  static LF_DEVICE void prefetch(const Tile& tile, Position start, const Operand& operand) {
    if constexpr (kIsOptional<Operand>) {
      if (operand.present) prefetch(tile, start, operand.op);
    } else if constexpr (kIsPitched<Operand> && MemoryTraits<Operand>::kReads) {
      // If every row asked for a weight, they would all queue at its few cache lines.
      const bool is_new = operand.row_bytes != 0 || static_cast<int32_t>(start.y) == 0;
#pragma unroll
      for (int pack = 0; pack < Tile::kPacks; ++pack) {
        const auto slot = tile.template slot<true>(pack);
        prefetch_to_l2(operand.address(start) + slot.x, is_new & (slot.count > 0));
      }
    }
  }
};

/// A task on a grid of windows.
template <TF kFusion, class WindowTile, class Program, class... Operands>
struct Job {
  using Tile = WindowTile;
  static constexpr RowKind kKind = kind_of<Program>();
  Grid grid;
  Task<kFusion, Program, Operands...> task;

  /// A selection takes most of the shared memory itself.
  [[nodiscard]] Block block() const {
    const size_t staging =
        kKind == RowKind::kSelecting ? 0 : staging_bytes(Tile::Simd::kLargestStore, grid.block());
    return {grid.block(), staging, grid.cluster};
  }

  /// Runs the program on one window.
  template <class Link>
  LF_DEVICE void run(WindowIndex at, Link link) const {
    task.template run<Link>(tile(at), link, place(at), task.program);
  }

  /// The same where the window may lie past the end of its row, and is then empty.
  template <class Link>
  LF_DEVICE void run_or_idle(WindowIndex at, Link link) const {
    const bool exists = at.window < grid.windows;
    task.template run<Link>(Tile(exists ? length(at) : 0), link, place({at.row, exists ? at.window : 0}),
                            task.program);
  }

  /// Waits for earlier kernels and runs a window that stands alone. The operands are bound first, if that
  /// reads no memory.
  LF_DEVICE void wait_and_run(WindowIndex at) const {
    const Tile window = tile(at);
    const Place where = place(at);
    if (blockIdx.x < kFirstWave) task.prefetch(window, where.start);
    if constexpr (decltype(task)::kFixedGeometry) {
      task.run(window, Unlinked{}, where, AfterWaiting<Program>{task.program});
    } else {
      wait_for_earlier_kernels();
      task.run(window, Unlinked{}, where, task.program);
    }
  }

  LF_DEVICE void prefetch(WindowIndex at) const { task.prefetch(tile(at), place(at).start); }

 private:
  [[nodiscard]] LF_DEVICE int capacity() const { return grid.team * Tile::kElementsPerThread; }
  [[nodiscard]] LF_DEVICE int length(WindowIndex at) const {
    return static_cast<int>(lanefuse::min(grid.extent.width - at.window * capacity(), capacity()));
  }
  [[nodiscard]] LF_DEVICE Tile tile(WindowIndex at) const { return Tile(length(at), at.from_end); }
  [[nodiscard]] LF_DEVICE Place place(WindowIndex at) const {
    return place_of<typename Tile::RowIndex>(
        grid.extent, at.row,
        window_start(grid.extent.width, at.window * capacity(), length(at), at.from_end));
  }
};

template <TF kFusion, class Tile, class Program, class... Operands>
Job<kFusion, Tile, Program, Operands...> make_job(const Grid& grid, const Program& program,
                                                  const Operands&... operands) {
  return {grid, {program, {operands...}}};
}

}  // namespace lanefuse::detail::cuda
