#pragma once

#include <tuple>

#include <lanefuse/backends/cuda/row/look_ahead.h>
#include <lanefuse/backends/cuda/row/tiling.h>

namespace lanefuse::detail::cuda {

/// Waits for earlier kernels only once the operands are bound.
template <class Program>
struct AfterWaiting {
  static constexpr RowKind kKind = kind_of<Program>();
  static constexpr bool kTakesTurns = TakesTurns<Program>;
  const Program& program;

  template <class Row, class... Bound>
  LF_DEVICE void exec(Row& row, const Bound&... bound) const {
    wait_for_earlier_kernels();
    run_program(program, row, bound...);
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

  template <class Tile>
  LF_DEVICE void prefetch(const Tile& tile, Position start) const {
    if constexpr (PrefetchesRows<Tile>)
      std::apply([&](const auto&... operand) { tile.prefetch(start, operand...); }, operands);
  }
};

template <class Operand>
inline constexpr int kRegistersPerElement = 1;
template <class Op>
inline constexpr int kRegistersPerElement<Scan<Op>> = ceil_div(sizeof(CombinedBy<Op>), 4);

/// What a thread may have, unless its team is too large for that.
template <class Program>
consteval int registers_of() {
  if constexpr (requires { Program::kRegisters; }) return Program::kRegisters;
  return KeepsMany<Program> ? 128 : 64;
}

/// A task on a grid of windows.
template <TF kFusion, class GivenTile, class Program, class... Operands>
struct Job {
  using Tile = GivenTile;
  static constexpr RowKind kKind = kind_of<Program>();
  static constexpr bool kFewKernels = WantsFewKernels<Program>;
  static constexpr int kRegisters = registers_of<Program>();
  /// A tile that could be larger is for few rows, where the mere code for looking ahead would cost 3%.
  static constexpr bool kLooksAhead =
      !TakesTurns<Program> &&
      (Tile::kPacks >= kPacksInFlight || Tile::kSize == TeamSize::kAny ||
       Tile::kElementsPerThread * std::max({kRegistersPerElement<Operands>...}) >= kMaxElementsPerThread);
  /// Its few bytes of codes would not keep memory busy, so it looks ahead even if it is columnwise.
  static constexpr bool kUnpacks = (Unpacks<Operands> || ...);
  using Ahead =
      LookAhead<kLooksAhead ? std::min(kMostPrefetchedInputs, (int{kIsReadAlongRows<Operands>} + ...)) : 0>;

  Grid grid;
  Task<kFusion, Program, Operands...> task;
  Ahead ahead{};

  /// For a grid that has a team for each window, and takes them in order.
  void look_ahead(int64_t distance = kPrefetchDistance) {
    const auto plan = [&](const Operands&... operand) {
      // Whole warps that load many aligned operands keep memory busy by themselves.
      if (Tile::kSize == TeamSize::kAny || demand_of(grid.extent, operand...).is_light)
        ahead = Ahead(grid.extent, grid.blocks_for_all_windows(), distance, operand...);
    };
    std::apply(plan, task.operands);
  }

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

  /// Waits for earlier kernels and runs a window. The operands are bound first, if that reads no memory.
  template <class Link>
  LF_DEVICE void wait_and_run(WindowIndex at, Link link) const {
    const Tile tile(grid.length(at));
    if (blockIdx.x < kFirstWave) prefetch(at);
    if constexpr (decltype(task)::kFixedGeometry) {
      task.run(tile, link, place(at), AfterWaiting<Program>{task.program});
    } else {
      wait_for_earlier_kernels();
      task.run(tile, link, place(at), task.program);
    }
  }

  /// For a block that is about to wait.
  LF_DEVICE void prefetch(WindowIndex at) const {
    warm_up(*this);
    if constexpr (!TakesTurns<Program>) task.prefetch(Tile(grid.length(at), at.from_end), place(at).start);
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
