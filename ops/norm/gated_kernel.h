#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/ops/norm/silu_and_mul.h>

namespace lanefuse::detail {

template <TF kFusion, class T, class Activation>
void run_gated(auto stream, const auto& args) {
  const View<const T> x = args.x.template as<T>();
  const int64_t half = args.out.extent().width;
  execute_operations<kFusion>(stream, PerThreadRead{x.slice(-1, 0, half)},
                              PerThreadRead{x.slice(-1, half, 2 * half)}, Gated<Activation>{}, Cast<T>{},
                              write_as<T>(args.out));
}

template <>
struct Definition<SiluAndMulArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const SiluAndMulArgs& args) {
    run_gated<kFusion, T, Silu>(stream, args);
  }
};

template <>
struct Definition<GeluAndMulArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const GeluAndMulArgs& args) {
    args.approximate == GeluApproximation::kTanh ? run_gated<kFusion, T, GeluTanh>(stream, args)
                                                 : run_gated<kFusion, T, Gelu>(stream, args);
  }
};

}  // namespace lanefuse::detail
