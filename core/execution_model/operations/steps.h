#pragma once

#include <tuple>

#include <lanefuse/core/execution_model/operations/operation.h>
#include <lanefuse/core/math/cast.h>

// How values flow through a list of steps: a Read adds one, and an Operation takes all so far and leaves one.

namespace lanefuse::detail {

template <class... Types>
struct TypeList {};

/// A Read, or the adapter that stands for one in a kernel.
template <class Step>
concept AddsValue = MemoryTraits<Step>::kReads || Step::kReads;

template <class... Values>
consteval TypeList<Values...> values_after(TypeList<Values...> /*values*/, TypeList<> /*steps*/) {
  return {};
}

/// The types that are left after Reads and Operations. None are if a step is neither, or can't take its
/// input.
template <class... Values, class Step, class... Rest>
consteval auto values_after(TypeList<Values...> /*values*/, TypeList<Step, Rest...> /*steps*/) {
  if constexpr (ReadOperation<Step>) {
    return values_after(TypeList<Values..., ValueOf<Step>>{}, TypeList<Rest...>{});
  } else if constexpr (sizeof...(Values) > 0 && Applicable<Step, Widened<Values>...>) {
    return values_after(TypeList<ResultOf<Step, Widened<Values>...>>{}, TypeList<Rest...>{});
  } else {
    return TypeList<>{};
  }
}

template <class Value>
Value only_type(TypeList<Value> list);  // Only declared.

/// The one value that these steps make of these inputs.
template <class Inputs, class... Steps>
using OutputOf = decltype(only_type(values_after(Inputs{}, TypeList<Steps...>{})));

/// nvcc 12.4 gets this wrong where it is spelled out in a member's constraint.
template <class Inputs, class... Steps>
concept HasOutput = requires { typename OutputOf<Inputs, Steps...>; };

/// Runs the steps before kEnd. `read(step)` gives a Read's value, and `compute(step, values...)` an
/// Operation's.
template <size_t kEnd, size_t kAt = 0, class Steps, class Read, class Compute, class... Values>
LF_FN auto fold_steps(const Steps& steps, const Read& read, const Compute& compute, const Values&... values) {
  if constexpr (kAt == kEnd) {
    return (values, ...);
  } else if constexpr (AddsValue<std::tuple_element_t<kAt, Steps>>) {
    return fold_steps<kEnd, kAt + 1>(steps, read, compute, values..., read(std::get<kAt>(steps)));
  } else {
    return fold_steps<kEnd, kAt + 1>(steps, read, compute, compute(std::get<kAt>(steps), values...));
  }
}

/// The `compute` of fold_steps() for scalars and vectors.
struct ComputeNow {
  template <class Op, class... Values>
  LF_FN auto operator()(const Op& op, const Values&... values) const {
    return lanefuse::apply(op, widened(values)...);
  }
};

/// The `read` of fold_steps() where no step is a Read.
struct NoReads {};

}  // namespace lanefuse::detail
