#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/norm/checks.h>
#include <lanefuse/ops/norm/statistics.h>

// What the norms' programs are made of.

namespace lanefuse::detail {

/// The row to normalise: x, or x + residual as it is stored in residual_out.
LF_FN auto keep_input(auto& row, const auto& x, const auto& residual, const auto& residual_out) {
  if (!residual) return row.keep(row.load(x));
  return row.store_keep(residual_out, row.load(x) + row.load(residual));
}

/// Calls `with(T{}, Parameter{})` for x's type and a parameter's, which is the same or float.
template <class With>
void dispatch_with_parameter(const ConstAnyView& x, bool is_float, const With& with) {
  FloatTypes::dispatch(x.dtype(), [&]<class T>(T) { is_float ? with(T{}, float{}) : with(T{}, T{}); });
}

inline bool holds_floats(const ConstAnyView& view) { return view.is_given() && view.dtype() == DType::f32; }

}  // namespace lanefuse::detail
