#pragma once

#include <lanefuse/core/execution_model/chain.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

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

template <TF kFusion, AnyStream Stream, class... Steps>
void run_scan_chain(Stream stream, const Scratch& scratch, const Steps&... steps) {
  if constexpr ((int{kIsScan<Steps>} + ... + 0) != 1) {
    static_assert(kNever<Steps...>, "lanefuse: execute_scan's chain must hold exactly one Scan");
  } else if constexpr (check_chain(TypeList<>{}, TypeList<Steps...>{})) {
    const auto& op = scanned_op(steps...);
    TouchedViews views("execute_scan", scratch);
    const Workload work = checked_workload(views, stream, steps...);
    views.check_nothing_is_read_back();  // A long row may be read once before anything is stored.
    check_scratch(views.pattern(), scratch, scan_scratch_bytes<decltype(op.identity())>(work.extent));
    if (work.extent.elements() > 0)
      Backend<Stream>::template scan<kFusion>(stream, work, scratch, op, steps...);
  }
}

}  // namespace detail

/// Runs a chain that holds one Scan, along the last dimension, in one pass. `scratch` has at least
/// scan_scratch_bytes<T>(extent) bytes, where T is the type that is scanned.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class... Steps>
void execute_scan(Stream stream, const Scratch& scratch, const Steps&... steps) {
  detail::with_spliced(
      [&](const auto&... step) { detail::run_scan_chain<kFusion>(stream, scratch, step...); }, steps...);
}

}  // namespace lanefuse
