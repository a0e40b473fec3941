#pragma once

#include <lanefuse/core/execution_model/shipped_op.h>

namespace lanefuse::detail {

/// Checks x, and then holds a norm's other arguments to it.
class NormChecks {
 public:
  NormChecks(const char* op, const ConstAnyView& x) : op_(op), x_(x) {
    FloatTypes::check(op, "x", x);
    if (x.shape().rank() == 0) refuse(op, "x must have shape [..., N], but has []");
  }

  void like_x(const char* name, const ConstAnyView& view) const {
    check_view(op_, name, view, x_.shape(), {x_.dtype()});
  }

  /// One value for each column.
  void parameter(const char* name, const ConstAnyView& view) const {
    check_view(op_, name, view, {x_.extent().width}, {x_.dtype(), DType::f32});
  }
  void optional_parameter(const char* name, const ConstAnyView& view) const {
    if (view.is_given()) parameter(name, view);
  }

  void broadcasts(const char* name, const ConstAnyView& view) const {
    check_dtype(op_, name, view, {x_.dtype(), DType::f32});
    if (!layout_of(view).broadcasts_to(x_.shape()))
      refuse(op_, name, " must broadcast to x's shape ", x_.shape(), ", but has ", view.shape());
  }

  void eps(float value) const {
    if (value < 0 || std::isnan(value)) refuse(op_, "eps must be 0 or more, but is ", value);
  }

 private:
  const char* op_;
  const ConstAnyView& x_;
};

}  // namespace lanefuse::detail
