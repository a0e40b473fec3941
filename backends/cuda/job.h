#pragma once

#include <tuple>

#include <lanefuse/backends/cuda/tiling.h>

namespace lanefuse::detail::cuda {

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

  /// Calls `visit(pitched)` for each lowered input that is read along the row.
  template <class Visit>
  LF_FN void for_each_input(const Visit& visit) const {
    const auto visit_if_input = [&]<class Operand>(const Operand& operand) {
      using Op = Unmarked<Operand>;
      if constexpr (kIsPitched<Op> && MemoryTraits<Op>::kReads && !kIsPerRow<Operand> && !kIsTable<Operand>) {
        if (is_present(operand)) visit(unmarked(operand));
      }
    };
    std::apply([&](const auto&... operand) { (visit_if_input(operand), ...); }, operands);
  }

  /// Starts a thread's packs of the inputs on their way to L2. That is safe before earlier kernels have
  /// finished, since their writes go through L2 too.
  template <class Tile>
  LF_DEVICE void prefetch(const Tile& tile, Position start) const {
    for_each_input([&](const auto& input) { prefetch(tile, start, input); });
  }

 private:
  template <class Tile, class T>
  static LF_DEVICE void prefetch(const Tile& tile, Position start, const Pitched<T>& input) {
    // If every row asked for a weight, they would all queue at its few cache lines.
    const bool is_new = input.row_bytes != 0 || static_cast<int32_t>(start.y) == 0;
    const auto* const first = input.address(start);
#pragma unroll
    for (int pack = 0; pack < Tile::kPacks; ++pack) {
      const auto slot = tile.template slot<true>(pack);
      prefetch_to_l2(first + slot.x, is_new & (slot.count > 0));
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
  unsigned rows_ahead = rows_in(kPrefetchDistance);

  /// A selection takes most of the shared memory itself.
  [[nodiscard]] Block block() const {
    const size_t staging =
        kKind == RowKind::kSelecting ? 0 : staging_bytes(Tile::Simd::kLargestStore, grid.block());
    return {grid.block(), staging, grid.cluster};
  }

  /// Runs the program on one window.
  template <class Link>
  LF_DEVICE void run(WindowIndex at, Link link) const {
    task.template run<Link>(Tile(grid.length(at), at.from_end), link, place(at), task.program);
  }

  /// The same where the window may lie past the end of its row, and is then empty.
  template <class Link>
  LF_DEVICE void run_or_idle(WindowIndex at, Link link) const {
    const bool exists = static_cast<unsigned>(at.window) < grid.windows;
    task.template run<Link>(Tile(exists ? grid.length(at) : 0), link, place({at.row, exists ? at.window : 0}),
                            task.program);
  }

  /// Waits for earlier kernels and runs a window that stands alone. The operands are bound first, if that
  /// reads no memory.
  LF_DEVICE void wait_and_run(WindowIndex at) const {
    const Tile tile(grid.length(at));
    if (blockIdx.x < kFirstWave) prefetch(at);
    if constexpr (kKind == RowKind::kReducing) prefetch_ahead(at);
    if constexpr (decltype(task)::kFixedGeometry) {
      task.run(tile, Unlinked{}, place(at), AfterWaiting<Program>{task.program});
    } else {
      wait_for_earlier_kernels();
      task.run(tile, Unlinked{}, place(at), task.program);
    }
  }

  /// For a block that is about to wait.
  LF_DEVICE void prefetch(WindowIndex at) const {
    warm_up(*this);
    task.prefetch(Tile(grid.length(at), at.from_end), place(at).start);
  }

  /// Asks for the same window of a later row, which keeps memory busy while teams reduce.
  LF_DEVICE void prefetch_ahead(WindowIndex at) const {
    at.row += rows_ahead;
    if (rows_ahead == 0 || threadIdx.x != 0 || at.row >= grid.rows) return;
    task.for_each_input([&](const auto& input) {
      if (input.row_bytes != 0)
        prefetch_run_to_l2(input.address(place(at).start), grid.length(at) * sizeof(*input.data));
    });
  }

  /// For rows_ahead; 0 if prefetching would not help.
  [[nodiscard]] unsigned rows_in(int64_t distance) const {
    int64_t row_bytes = 0;
    int inputs = 0;
    task.for_each_input([&](const auto& input) {
      if (input.row_bytes == 0) return;
      row_bytes += grid.extent.width * static_cast<int64_t>(sizeof(*input.data));
      ++inputs;
    });
    // With more inputs or packs, what is fetched is evicted before it is needed.
    if (inputs == 0 || inputs > 2 || Tile::kPacks > kPacksInFlight || grid.team < kWarpSize) return 0;
    const int64_t rows = distance / row_bytes;
    return rows < grid.rows ? static_cast<unsigned>(rows) : 0;
  }

 private:
  [[nodiscard]] LF_DEVICE Place place(WindowIndex at) const {
    return grid.place<typename Tile::RowIndex>(at);
  }
};

template <TF kFusion, class Tile, class Program, class... Operands>
Job<kFusion, Tile, Program, Operands...> make_job(const Grid& grid, const Program& program,
                                                  const Operands&... operands) {
  return {grid, {program, {operands...}}};
}

}  // namespace lanefuse::detail::cuda
