#pragma once

#include <lanefuse/core/execution_model/chain.h>
#include <lanefuse/core/execution_model/workload.h>

namespace lanefuse {
namespace detail {

/// Whether a step would do the same if all rows were one long row.
template <class Step>
bool is_dense_over(const Extent& extent, const Step& step) {
  if constexpr (Direct<Step>) {
    const auto& view = step.contiguous_data();
    return view.layout().is_dense() && view.extent() == extent;
  } else {
    return !Accesses<Step>;
  }
}

}  // namespace detail

/// Runs a chain, read → operations → write, on every element in one pass.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class... Steps>
void execute_operations(Stream stream, const Steps&... steps) {
  if constexpr ((detail::kIsScan<Steps> || ...)) {
    static_assert(detail::kNever<Steps...>, "lanefuse: a chain with a Scan is run by execute_scan");
  } else if constexpr (detail::check_chain(detail::TypeList<>{}, detail::TypeList<Steps...>{})) {
    detail::Workload work = detail::checked_workload("execute_operations", stream, {}, steps...);
    if (work.extent.elements() == 0) return;
    // One long row has one remainder, however narrow or odd the real rows are.
    if (kFusion == TF::ENABLED && (detail::is_dense_over(work.extent, steps) && ...))
      work.extent = {work.extent.elements()};
    detail::Backend<Stream>::template rows<kFusion>(stream, work, detail::TransformDPP{}, steps...);
  }
}

}  // namespace lanefuse
