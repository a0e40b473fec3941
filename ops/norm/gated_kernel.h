#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/ops/norm/silu_and_mul.h>

namespace lanefuse::detail {

inline void check_gate(const auto& args) {
  Dims shape = args.x.shape();
  const int last = shape.rank() - 1;
  if (args.up.is_given()) {
    check_view(name_of(args), "up", args.up, shape, {args.x.dtype()});
  } else {
    if (shape[last] % 2 != 0) refuse(name_of(args), "x must have shape [..., 2 * N], but has ", shape);
    shape[last] /= 2;
  }
  check_view(name_of(args), "out", args.out, shape, {args.x.dtype()});
}

template <TF kFusion, class T, class Activation>
void run_gated(auto stream, const auto& args) {
  const View<const T> x = args.x.template as<T>();
  const int64_t half = args.out.extent().width;
  execute_operations<kFusion>(
      stream, PerThreadRead{x.slice(-1, 0, half)},
      PerThreadRead{args.up.is_given() ? args.up.template as<T>() : x.slice(-1, half, 2 * half)},
      Gated<Activation>{}, Cast<T>{}, write_as<T>(args.out));
}

template <>
struct Definition<SiluAndMulArgs> {
  static void check(const SiluAndMulArgs& args) { check_gate(args); }

  template <TF kFusion, class T>
  static void launch(auto stream, const SiluAndMulArgs& args) {
    run_gated<kFusion, T, Silu>(stream, args);
  }
};

template <>
struct Definition<GeluAndMulArgs> {
  static void check(const GeluAndMulArgs& args) { check_gate(args); }

  template <TF kFusion, class T>
  static void launch(auto stream, const GeluAndMulArgs& args) {
    args.approximate == GeluApproximation::kTanh ? run_gated<kFusion, T, GeluTanh>(stream, args)
                                                 : run_gated<kFusion, T, Gelu>(stream, args);
  }
};

}  // namespace lanefuse::detail
