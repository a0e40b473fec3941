#pragma once

#include <lanefuse/core/execution_model/transform/execute_operations.h>

// For kernels written as a user would. Each struct of them is instantiated by its own file, for the backend
// that the file is being compiled for.

namespace lf = lanefuse;

template <class T>
using In = lf::View<const T>;
template <class T>
using Out = lf::View<T>;

/// Calls `launch(fusion)` with the run-time value as a constant.
template <class Launch>
void with_fusion(lf::TF fusion, const Launch& launch) {
  using lf::TF;
  fusion == TF::ENABLED ? launch(std::integral_constant<TF, TF::ENABLED>{})
                        : launch(std::integral_constant<TF, TF::DISABLED>{});
}

template <class Stream, class... Steps>
void execute(Stream stream, lf::TF fusion, const Steps&... steps) {
  with_fusion(fusion, [&](auto constant) { lf::execute_operations<constant.value>(stream, steps...); });
}
