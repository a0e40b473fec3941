#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/ops/memory/any.h>

// A gate and its up come as two views, or as the halves of each row of one.

namespace lanefuse::detail {

/// `result` has the shape of either.
inline void check_gate(const auto& args, const char* name, const ConstAnyView& result) {
  Dims shape = args.x.shape();
  const int last = shape.rank() - 1;
  if (args.up.is_given()) {
    check_view(name_of(args), "up", args.up, shape, {args.x.dtype()});
  } else {
    if (shape[last] % 2 != 0) refuse(name_of(args), "x must have shape [..., 2 * N], but has ", shape);
    shape[last] /= 2;
  }
  check_view(name_of(args), name, result, shape, {args.x.dtype()});
}

template <class T, class Void>
auto gate_and_up(const ErasedView<Void>& x, const ErasedView<Void>& up) {
  const auto all = x.template as<T>();
  const int64_t half = all.extent().width / 2;
  return up.is_given() ? std::pair(all, up.template as<T>())
                       : std::pair(all.slice(-1, 0, half), all.slice(-1, half, 2 * half));
}

}  // namespace lanefuse::detail
