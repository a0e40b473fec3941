#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/norm/statistics.h>

// What the norms' programs are made of.

namespace lanefuse::detail {

/// The row to normalise: x, or x + residual as it is stored in residual_out.
LF_FN auto keep_input(auto& row, const auto& x, const auto& residual, const auto& residual_out) {
  if (!residual) return row.keep(row.load(x));
  return row.store_keep(residual_out, row.load(x) + row.load(residual));
}

inline bool holds_floats(const ConstAnyView& view) { return view.is_given() && view.dtype() == DType::f32; }

/// Calls `use(Parameter{})` with a parameter's type, which is x's own or float.
template <class T>
void with_parameter_type(bool is_float, const auto& use) {
  is_float ? use(float{}) : use(T{});
}

/// A parameter as two operands, of which one is present. One kernel then takes both dtypes, for an addition
/// more.
template <class T>
auto read_as_either(const ConstAnyView& view) {
  return std::pair(read_if_given<T>(holds_floats(view) ? ConstAnyView() : view),
                   read_if_given<float>(holds_floats(view) ? view : ConstAnyView()));
}

LF_FN auto load_either(auto& row, const auto& narrow, const auto& wide) {
  return row.load(narrow) + row.load(wide);
}

}  // namespace lanefuse::detail
