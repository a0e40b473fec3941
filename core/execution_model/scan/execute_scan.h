#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>
#include <lanefuse/core/math/carried.h>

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

template <class Step>
std::tuple<const Step&> carried(const Step& step) {
  return {step};
}

template <class Op>
  requires kIsCarriedWider<Op>
auto carried(const Scan<Op>& scan) {
  return std::tuple(typename Carried<Op>::In{}, Scan{joining(scan.op), scan.exclusive, scan.reverse},
                    typename Carried<Op>::Out{});
}

template <TF kFusion, ScanAxis kAxis, AnyStream Stream, class... Steps>
void launch_scan_chain(Stream stream, const Work& work, const Scratch& scratch, const Steps&... steps) {
  const auto& scan = scan_among(steps...);
  using Op = decltype(scan.op);
  // For packs of single floats along a row, scan_window() widens only where it must.
  constexpr bool kWindowWidens =
      kFusion == TF::ENABLED && kAxis == ScanAxis::kX && std::same_as<CombinedBy<Op>, float>;
  if constexpr (kIsCarriedWider<Op> && !kWindowWidens) {
    std::apply(
        [&](const auto&... step) { launch_scan_chain<kFusion, kAxis>(stream, work, scratch, step...); },
        std::tuple_cat(carried(steps)...));
  } else if constexpr (kAxis == ScanAxis::kX) {
    Backend<Stream>::template scan<kFusion>(stream, work, scratch, scan, steps...);
  } else {
    Backend<Stream>::template column_scan<kFusion>(stream, work, scratch, scan, steps...);
  }
}

template <TF kFusion, ScanAxis kAxis, AnyStream Stream, class... Steps>
void run_scan_chain(Stream stream, const Scratch& scratch, const Steps&... steps) {
  if constexpr ((int{kIsScan<Steps>} + ... + 0) != 1) {
    static_assert(kNever<Steps...>, "lanefuse: execute_scan's chain must hold exactly one Scan");
  } else if constexpr (check_chain(TypeList<>{}, TypeList<Steps...>{})) {
    constexpr size_t kValueBytes = sizeof(joining(scan_among(steps...).op).identity());
    TouchedViews views(kAxis == ScanAxis::kX ? "execute_scan" : "execute_column_scan", scratch);
    const Work work = checked_work(views, stream, steps...);
    views.check_nothing_is_read_back();  // The input may be read once before anything is stored.
    check_scratch(views.pattern(), scratch, look_back_bytes(kAxis, work.extent, kValueBytes));
    if (work.extent.elements() > 0) launch_scan_chain<kFusion, kAxis>(stream, work, scratch, steps...);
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
template <TF kFusion = kDefaultFusion, AnyStream Stream, class... Steps>
void execute_scan(Stream stream, const Scratch& scratch, const Steps&... steps) {
  detail::run_scan_steps<kFusion, detail::ScanAxis::kX>(stream, scratch, steps...);
}

/// The same down each column of each plane, with column_scan_scratch_bytes<T>(extent). It gives the bits that
/// execute_scan gives on transposed views, but moves whole rows.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class... Steps>
void execute_column_scan(Stream stream, const Scratch& scratch, const Steps&... steps) {
  detail::run_scan_steps<kFusion, detail::ScanAxis::kY>(stream, scratch, steps...);
}

}  // namespace lanefuse
