#pragma once

#include <lanefuse/core/execution_model/chain.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse {
namespace detail {

template <class Step, class... Rest>
const auto& scan_among(const Step& step, const Rest&... rest) {
  if constexpr (kIsScan<Step>) {
    return step;
  } else {
    return scan_among(rest...);
  }
}

enum class ScanAxis : bool { kX, kY };

template <TF kFusion, ScanAxis kAxis, AnyStream Stream, class... Steps>
void run_scan_chain(Stream stream, const Scratch& scratch, const Steps&... steps) {
  if constexpr ((int{kIsScan<Steps>} + ... + 0) != 1) {
    static_assert(kNever<Steps...>, "lanefuse: execute_scan's chain must hold exactly one Scan");
  } else if constexpr (check_chain(TypeList<>{}, TypeList<Steps...>{})) {
    const auto& scan = scan_among(steps...);
    using T = decltype(scan.op.identity());
    constexpr bool kAlongRows = kAxis == ScanAxis::kX;
    TouchedViews views(kAlongRows ? "execute_scan" : "execute_column_scan", scratch);
    const Workload work = checked_workload(views, stream, steps...);
    views.check_nothing_is_read_back();  // The input may be read once before anything is stored.
    check_scratch(
        views.pattern(), scratch,
        kAlongRows ? scan_scratch_bytes<T>(work.extent) : column_scan_scratch_bytes<T>(work.extent));
    if (work.extent.elements() == 0) return;
    if constexpr (kAlongRows) {
      Backend<Stream>::template scan<kFusion>(stream, work, scratch, scan, steps...);
    } else {
      Backend<Stream>::template column_scan<kFusion>(stream, work, scratch, scan, steps...);
    }
  }
}

template <TF kFusion, ScanAxis kAxis, AnyStream Stream, class... Steps>
void run_scan_steps(Stream stream, const Scratch& scratch, const Steps&... steps) {
  with_spliced([&](const auto&... step) { run_scan_chain<kFusion, kAxis>(stream, scratch, step...); },
               steps...);
}

}  // namespace detail

/// Runs a chain that holds one Scan, along the last dimension, in one pass. `scratch` has at least
/// scan_scratch_bytes<T>(extent) bytes, where T is the type that is scanned.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class... Steps>
void execute_scan(Stream stream, const Scratch& scratch, const Steps&... steps) {
  detail::run_scan_steps<kFusion, detail::ScanAxis::kX>(stream, scratch, steps...);
}

/// The same down each column of each plane, with column_scan_scratch_bytes<T>(extent). It gives the bits that
/// execute_scan gives on transposed views, but moves whole rows.
template <TF kFusion = TF::ENABLED, AnyStream Stream, class... Steps>
void execute_column_scan(Stream stream, const Scratch& scratch, const Steps&... steps) {
  detail::run_scan_steps<kFusion, detail::ScanAxis::kY>(stream, scratch, steps...);
}

}  // namespace lanefuse
