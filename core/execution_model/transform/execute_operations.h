#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>

namespace lanefuse {
namespace detail {

/// Whether a step would do the same if all rows were one long row.
template <class Step>
bool is_dense_over(const Extent& extent, const Step& step) {
  if constexpr (Direct<Step>) {
    const auto& view = step.contiguous_data();
    return layout_of(view).is_dense() && view.extent() == extent;
  } else if constexpr (HasSteps<Step>) {
    return std::apply([&](const auto&... inner) { return (is_dense_over(extent, inner) && ...); },
                      step.steps);
  } else {
    return !Accesses<Step>;
  }
}

template <TF kFusion, AnyStream Stream, class... Steps>
void run_transform(Stream stream, const Steps&... steps) {
  if constexpr (check_transform<Steps...>()) {
    TouchedViews views("execute_operations");
    Work work = checked_work(views, stream, steps...);
    if (work.extent.elements() == 0) return;
    // One long row has one remainder, however narrow or odd the real rows are. A check needs the real ones.
    if (kFusion == TF::ENABLED && !kChecked && (is_dense_over(work.extent, steps) && ...))
      work.extent = {work.extent.elements()};
    Backend<Stream>::template rows<kFusion>(stream, work, TransformDPP{}, steps...);
  }
}

}  // namespace detail

/// Runs a chain, read → operations → write, on every element in one pass.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class... Steps>
void execute_operations(Stream stream, const Steps&... steps) {
  detail::with_spliced([&](const auto&... step) { detail::run_transform<kFusion>(stream, step...); },
                       steps...);
}

}  // namespace lanefuse
