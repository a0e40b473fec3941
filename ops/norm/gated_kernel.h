#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/norm/gate_and_up.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/ops/norm/silu_and_mul.h>

namespace lanefuse::detail {

template <TF kFusion, class T, class Activation>
void run_gated(auto stream, const auto& args) {
  const auto [gate, up] = gate_and_up<T>(args.x, args.up);
  execute_operations<kFusion>(stream, PerThreadRead{gate}, PerThreadRead{up}, Gated<Activation>{}, Cast<T>{},
                              write_as<T>(args.out));
}

template <>
struct Definition<SiluAndMulArgs> {
  static void check(const SiluAndMulArgs& args) { check_gate(args, "out", args.out); }

  template <TF kFusion, class T>
  static void launch(auto stream, const SiluAndMulArgs& args) {
    run_gated<kFusion, T, Silu>(stream, args);
  }
};

template <>
struct Definition<GeluAndMulArgs> {
  static void check(const GeluAndMulArgs& args) { check_gate(args, "out", args.out); }

  template <TF kFusion, class T>
  static void launch(auto stream, const GeluAndMulArgs& args) {
    args.approximate == GeluApproximation::kTanh ? run_gated<kFusion, T, GeluTanh>(stream, args)
                                                 : run_gated<kFusion, T, Gelu>(stream, args);
  }
};

}  // namespace lanefuse::detail
