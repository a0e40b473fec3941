#pragma once

#include <lanefuse/core/execution_model/row.h>
#include <lanefuse/core/execution_model/workload.h>

namespace lanefuse {

/// Calls `program.exec(row, operands...)` for each row. An operand is a Read or a Write, plain or marked
/// PerRow, Table or Optional. The plain ones have one shape, though a Read of a view may have a single row or
/// plane that serves for all. Rows of length 0 are not visited.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class Program, class... Operands>
void execute_rows(Stream stream, const Program& program, const Operands&... operands) {
  constexpr bool kAllAccess = (detail::Accesses<detail::Unmarked<Operands>> && ...);
  constexpr bool kHasRows = (detail::Accesses<Operands> || ...);
  static_assert(
      kAllAccess,
      "lanefuse: each operand of execute_rows must be a Read or a Write, such as PerThreadRead{view}");
  static_assert(!kAllAccess || kHasRows,
                "lanefuse: execute_rows needs one operand that is not PerRow, Table or Optional");
  if constexpr (kAllAccess && kHasRows) {
    detail::TouchedViews views("execute_rows");
    const detail::Workload work = detail::checked_workload(views, stream, operands...);
    if constexpr (detail::kind_of<Program>() != RowKind::kColumnwise &&
                  (detail::HasPlaneExtents<detail::Unmarked<Operands>> || ...))
      detail::check_full_widths("execute_rows", std::array{detail::summarize(operands)...},
                                work.extent.width);
    if (detail::kind_of<Program>() == RowKind::kSelecting &&
        work.extent.width > detail::kMaxSelectionLength) {
      detail::refuse("execute_rows", "a kSelecting program takes rows of at most ",
                     detail::kMaxSelectionLength, " elements, but these have ", work.extent.width);
    }
    if (work.extent.elements() > 0)
      detail::Backend<Stream>::template rows<kFusion>(stream, work, program, operands...);
  }
}

}  // namespace lanefuse
