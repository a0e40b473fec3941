#pragma once

#include <lanefuse/core/execution_model/execute_operations.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/norm/checks.h>
#include <lanefuse/ops/norm/gelu_and_mul.h>
#include <lanefuse/ops/norm/silu_and_mul.h>

namespace lanefuse::detail {

template <class Op>
struct GatedKernels {
  static void check(const auto& args) {
    const NormChecks check(Op::kName, args.x);
    Dims shape = args.x.shape();
    if (args.x.extent().width % 2 != 0) refuse(Op::kName, "x must have shape [..., 2N], but has ", shape);
    shape[shape.rank() - 1] /= 2;
    check_view(Op::kName, "out", args.out, shape, {args.x.dtype()});
  }
  static auto views(const auto& args) { return std::array{apart("x", args.x), apart("out", args.out)}; }
  template <TF kFusion, class T, class Activation>
  static void launch(auto stream, const auto& args, T /*type*/, Activation /*type*/) {
    const View<const T> x = args.x.template as<T>();
    const int64_t half = args.out.extent().width;
    execute_operations<kFusion>(stream, PerThreadRead{x.slice(-1, 0, half)},
                                PerThreadRead{x.slice(-1, half, 2 * half)}, Gated<Activation>{}, Cast<T>{},
                                write_as<T>(args.out));
  }

 private:
  friend Op;
  GatedKernels() = default;
};

template <>
struct Definition<SiluAndMulArgs> : GatedKernels<Definition<SiluAndMulArgs>> {
  static constexpr const char* kName = "silu_and_mul";

  static void dispatch(const SiluAndMulArgs& args, const auto& with) {
    FloatTypes::dispatch(args.x.dtype(), [&](auto type) { with(type, Silu{}); });
  }
};

template <>
struct Definition<GeluAndMulArgs> : GatedKernels<Definition<GeluAndMulArgs>> {
  static constexpr const char* kName = "gelu_and_mul";

  static void dispatch(const GeluAndMulArgs& args, const auto& with) {
    FloatTypes::dispatch(args.x.dtype(), [&](auto type) {
      args.approximate == GeluApproximation::kTanh ? with(type, GeluTanh{}) : with(type, Gelu{});
    });
  }
};

}  // namespace lanefuse::detail
