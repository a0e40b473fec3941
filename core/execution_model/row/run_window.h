#pragma once

#include <lanefuse/core/execution_model/row/winners.h>

namespace lanefuse::detail {

template <class Tile>
concept PrefetchesReads = Tile::kPrefetchesReads;

/// It can start a window of any row on its way, with `prefetch(start, operands...)`.
template <class Tile>
concept PrefetchesRows = Tile::kPrefetchesRows;

/// A tile may start on a Read's memory while the later operands are still being bound.
template <TF kFusion, class Tile, class Operand>
LF_FN decltype(auto) bind_and_prefetch(const Operand& operand, Position start) {
  if constexpr (MemoryTraits<Operand>::kReads && PrefetchesReads<Tile>) {
    auto adapter = bind_to_window<kFusion>(operand, start);
    Tile::prefetch_read(adapter);
    return adapter;
  } else {
    return bind_to_window<kFusion>(operand, start);
  }
}

template <bool kFits>
consteval void check_parameters() {
  static_assert(kFits,
                "lanefuse: a row program needs a const exec() with a parameter for the row and one for each "
                "operand; nvcc takes at most nine that are auto, so write the others as "
                "'template <class A, class B> LF_FN void exec(auto& row, ..., A a, B b) const'");
}

template <class Program, class Row, class... Bound>
concept Runs = requires(const Program& program, Row& row) { program.exec(row, std::declval<Bound>()...); };

template <class Program, class Row, class... Bound>
LF_FN void run_program(const Program& program, Row& row, Bound&&... operands) {
  check_parameters<Runs<Program, Row, Bound...>>();
  if constexpr (Runs<Program, Row, Bound...>) program.exec(row, std::forward<Bound>(operands)...);
}

/// It takes several rows in turn, and so binds its operands itself.
template <class Program>
concept TakesTurns = Program::kTakesTurns;

/// Runs a program on one window.
template <TF kFusion, class Link, class Tile, class Program, class... Operands>
LF_FN void run_window(const Tile& tile, Link link, const Place& place, const Program& program,
                      const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  if constexpr (kFusion == TF::ENABLED) static_assert(WideSimd<typename Tile::Simd>);
  if constexpr (kKind != RowKind::kColumnwise) static_assert(ReducingTile<Tile> && ReducingLink<Link, Tile>);
  if constexpr (kKind == RowKind::kSelecting) static_assert(SelectingTile<Tile, AllColumns>);
  Row<Tile, Link, kKind> row(tile, link, place);
  [[maybe_unused]] const Blame<Program> blame{};
  if constexpr (TakesTurns<Program>) {
    program.exec(row, operands...);
  } else {
    run_program(program, row, bind_and_prefetch<kFusion, Tile>(operands, place.start)...);
  }
}

}  // namespace lanefuse::detail
