#pragma once

#include <lanefuse/core/execution_model/launch/operand_checks.h>
#include <lanefuse/core/execution_model/row/run_window.h>

namespace lanefuse {
namespace detail {

template <class Operand>
const Operand& with_value_dim(const Operand& operand, std::span<const OperandSummary> /*all*/,
                              size_t /*index*/) {
  return operand;  // NOLINT(bugprone-return-const-ref-from-parameter): it is the caller's own.
}

/// A PerRow operand of the rows' shape alone gets a last dimension of 1.
template <class Op>
PerRow<Op> with_value_dim(PerRow<Op> operand, std::span<const OperandSummary> all, size_t index) {
  constexpr bool kIsOneView = OfAView<Op> && !HasExtent<Op> && requires { layout_of(operand.op.view) = {}; };
  [[maybe_unused]] const bool lacks_it = lacks_value_dim("execute_rows", all, index, kIsOneView);
  if constexpr (kIsOneView) {
    Layout& layout = layout_of(operand.op.view);
    if (lacks_it)
      layout = {with_last(layout.shape(), 1), with_last(layout.strides(), layout.channels()),
                layout.channels()};
  }
  return operand;
}

template <class Program, class... Operands>
Work checked_rows(TouchedViews& views, AnyStream auto stream, const Operands&... operands) {
  // Only the GPU heeds these, and clang would call them unused in a build for the CPU.
  (void)std::array{WantsFewKernels<Program>, KeepsMany<Program>};
  const Work work = checked_work(views, stream, operands...);
  if constexpr (kind_of<Program>() != RowKind::kColumnwise && (HasPlaneExtents<Unmarked<Operands>> || ...))
    check_full_widths("execute_rows", std::array{summarize(operands)...}, work.extent.width);
  if (work.extent.width > longest_row(kind_of<Program>())) {
    refuse("execute_rows", "a ", kind_of<Program>() == RowKind::kShort ? "kShort" : "kSelecting",
           " program takes rows of at most ", longest_row(kind_of<Program>()), " elements, but these have ",
           work.extent.width);
  }
  return work;
}

template <TF kFusion, AnyStream Stream, class Program, class... Operands>
void run_row_program(Stream stream, const Program& program, const Operands&... operands) {
  TouchedViews views("execute_rows");
  const Work work = checked_rows<Program>(views, stream, operands...);
  if (work.extent.elements() > 0) Backend<Stream>::template rows<kFusion>(stream, work, program, operands...);
}

}  // namespace detail

/// Calls `program.exec(row, operands...)` for each row. An operand is a Read or a Write, plain or marked
/// PerRow, Table, Tables or Optional. The plain ones have one shape, though a Read of a view may have a
/// single row or plane that serves for all. Rows of length 0 are not visited.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class Program, class... Operands>
void execute_rows(Stream stream, const Program& program, const Operands&... operands) {
  constexpr bool kAllAccess = (detail::Accesses<detail::Unmarked<Operands>> && ...);
  constexpr bool kHasRows = (detail::Accesses<Operands> || ...);
  static_assert(
      kAllAccess,
      "lanefuse: each operand of execute_rows must be a Read or a Write, such as PerThreadRead{view}");
  static_assert(!kAllAccess || kHasRows,
                "lanefuse: execute_rows needs one operand that is not PerRow, Table or Optional");
  if constexpr (kAllAccess && kHasRows) {
    const std::array all{detail::summarize(operands)...};
    [&]<size_t... kIndex>(std::index_sequence<kIndex...> /*indices*/) {
      detail::run_row_program<kFusion>(stream, program, detail::with_value_dim(operands, all, kIndex)...);
    }(std::index_sequence_for<Operands...>{});
  }
}

}  // namespace lanefuse
