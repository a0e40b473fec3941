#pragma once

#include <lanefuse/core/execution_model/chain.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>
#include <lanefuse/core/execution_model/workload.h>

namespace lanefuse {
namespace detail {

template <class Step, class... Rest>
const auto& scanned_op(const Step& step, const Rest&... rest) {
  if constexpr (kIsScan<Step>) {
    return step.op;
  } else {
    return scanned_op(rest...);
  }
}

}  // namespace detail

/// Runs a chain that holds one Scan, along the last dimension, in one pass. `scratch` has at least
/// scan_scratch_bytes<T>(extent) bytes, where T is the type that is scanned.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class... Steps>
void execute_scan(Stream stream, const Scratch& scratch, const Steps&... steps) {
  if constexpr ((int{detail::kIsScan<Steps>} + ... + 0) != 1) {
    static_assert(detail::kNever<Steps...>, "lanefuse: execute_scan's chain must hold exactly one Scan");
  } else if constexpr (detail::check_chain(detail::TypeList<>{}, detail::TypeList<Steps...>{})) {
    const auto& op = detail::scanned_op(steps...);
    const detail::Workload work = detail::checked_workload("execute_scan", stream, scratch, steps...);
    detail::check_scratch("execute_scan", scratch, scan_scratch_bytes<decltype(op.identity())>(work.extent));
    if (work.extent.elements() > 0)
      detail::Backend<Stream>::template scan<kFusion>(stream, work, scratch, op, steps...);
  }
}

}  // namespace lanefuse
