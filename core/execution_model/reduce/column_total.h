#pragma once

#include <lanefuse/core/execution_model/reduce/execute_reduce.h>

// A reduction down columns, as an output of a row program.

namespace lanefuse {

/// An operand that combines what all rows store in it, column by column, into a Write of one row.
template <AssociativeOperation Op, WriteOperation Write>
struct ColumnTotal {
  Op op;
  Write write;
};
template <class Op, class Write>
ColumnTotal(Op, Write) -> ColumnTotal<Op, Write>;

namespace detail {

template <class Operand>
inline constexpr bool kIsTotal = false;
template <class Op, class Write>
inline constexpr bool kIsTotal<ColumnTotal<Op, Write>> = true;

/// Stands in the place of an operand that is no total.
struct NoTotal {};

/// Runs a program on `turns` rows, one after another, and stores what they add to each total as one row.
template <TF kFusion, class Parts>
struct RowsInTurn {
  using Program = std::tuple_element_t<0, Parts>;
  static constexpr RowKind kKind = kind_of<Program>();
  static constexpr bool kTakesTurns = true;
  static constexpr bool kFewKernels = WantsFewKernels<Program>;
  static constexpr bool kKeepsMany = true;
  Parts parts;  ///< The program, and for each operand its total's Operation.
  Extent extent;
  int64_t turns;

  template <class Row, class... Operands>
  LF_FN void exec(Row& row, const Operands&... operands) const {
    with_totals<0>(row, std::tie(operands...));
  }

 private:
  template <size_t kAt, class Row, class Operands, class... Totals>
  LF_FN void with_totals(Row& row, const Operands& operands, const Totals&... totals) const {
    if constexpr (kAt == std::tuple_size_v<Operands>) {
      take_turns(row, operands, std::make_index_sequence<kAt>{}, totals...);
    } else if constexpr (std::same_as<std::tuple_element_t<kAt + 1, Parts>, NoTotal>) {
      with_totals<kAt + 1>(row, operands, totals..., NoTotal{});
    } else {
      const auto& op = std::get<kAt + 1>(parts);
      auto total = row.keep(op.identity());
      with_totals<kAt + 1>(row, operands, totals...,
                           RunningTotal<std::remove_cvref_t<decltype(op)>, decltype(row.tile_)>{op, &total});
      row.store(adapted<kFusion>(std::get<kAt>(operands), row.place_.start), total);
    }
  }

  template <class Row, class Operands, size_t... kAt, class... Totals>
  LF_FN void take_turns(Row& row, const Operands& operands, std::index_sequence<kAt...> /*places*/,
                        const Totals&... totals) const {
    const Place own = row.place_;
    const int64_t end = lanefuse::min((own.row_index + 1) * turns, extent.rows());
    for (int64_t index = own.row_index * turns; index < end; ++index) {
      row.place_ = place_of(extent, index, own.start.x);
      if constexpr (PrefetchesRows<decltype(row.tile_)>) {
        if (index + 1 < end)
          row.tile_.prefetch(place_of(extent, index + 1, own.start.x).start, std::get<kAt>(operands)...);
      }
      run_program(std::get<0>(parts), row, bound(std::get<kAt>(operands), totals, row.place_.start)...);
    }
    row.place_ = own;
  }

  template <class Operand, class Total>
  static LF_FN auto bound(const Operand& operand, const Total& total, Position start) {
    if constexpr (std::same_as<Total, NoTotal>) {
      return bind_to_window<kFusion>(operand, start);
    } else {
      return total;
    }
  }
};

template <class Operand>
auto operation_of(const Operand& operand) {
  if constexpr (kIsTotal<Operand>) {
    return operand.op;
  } else {
    return NoTotal{};
  }
}

/// For the checks: a total is as wide as the rows, and may share no memory.
template <class Operand>
auto as_checked(const Operand& operand) {
  if constexpr (kIsTotal<Operand>) {
    if (extent_of(operand.write).rows() != 1)
      refuse("execute_rows", "a ColumnTotal's Write must be one row, but has extent ",
             extent_of(operand.write));
    return Table{operand.write};
  } else {
    return operand;
  }
}

template <TF kFusion, AnyStream Stream, class Program, class... Operands>
void run_with_totals(Stream stream, Scratch scratch, const Program& program, const Operands&... operands) {
  const std::tuple checked{as_checked(operands)...};
  TouchedViews views("execute_rows", scratch);
  Work work =
      std::apply([&](const auto&... each) { return checked_rows<Program>(views, stream, each...); }, checked);
  const Extent extent = work.extent;
  const auto bytes_for = [&]<class Operand>(const Operand& operand) -> size_t {
    if constexpr (kIsTotal<Operand>)
      return column_total_scratch_bytes<decltype(operand.op.identity())>(extent);
    return 0;
  };
  check_scratch("execute_rows", scratch, (bytes_for(operands) + ...));
  if (extent.width == 0) return;

  const int64_t turns = rows_in_turn(extent);
  work.extent = {extent.width, ceil_div(extent.rows(), turns)};
  const auto with_nodes = [&]<class Operand>(const Operand& operand) {
    if constexpr (kIsTotal<Operand>) {
      using T = decltype(operand.op.identity());
      return NodesWrite<T>{take_nodes<T>(scratch, work.extent)};
    } else {
      return operand;
    }
  };
  const auto finish = [&]<class Operand>(const Operand& operand, const auto& nodes) {
    if constexpr (kIsTotal<Operand>) {
      using T = decltype(operand.op.identity());
      reduce_columns<kFusion, false, kRowsInARoundOfTotals>(stream, scratch, NodesRead<T>{nodes.view},
                                                            operand.op, operand.write);
    }
  };
  const auto launch = [&](const auto&... launched) {
    const std::tuple parts{program, operation_of(operands)...};
    const RowsInTurn<kFusion, std::remove_const_t<decltype(parts)>> in_turn{parts, extent, turns};
    if (extent.rows() > 0) Backend<Stream>::template rows<kFusion>(stream, work, in_turn, launched...);
    (finish(operands, launched), ...);
  };
  std::apply(launch, std::tuple{with_nodes(operands)...});
}

}  // namespace detail

/// execute_rows for a program with ColumnTotals. `scratch` has column_total_scratch_bytes<T>(extent) bytes
/// for each.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class Program, class... Operands>
  requires(detail::kIsTotal<Operands> || ...)
void execute_rows(Stream stream, const Scratch& scratch, const Program& program,
                  const Operands&... operands) {
  const std::array all{detail::summarize(operands)...};
  [&]<size_t... kIndex>(std::index_sequence<kIndex...> /*indices*/) {
    detail::run_with_totals<kFusion>(stream, scratch, program,
                                     detail::with_value_dim(operands, all, kIndex)...);
  }(std::index_sequence_for<Operands...>{});
}

}  // namespace lanefuse
