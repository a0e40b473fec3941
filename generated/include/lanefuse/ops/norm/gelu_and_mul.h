// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/silu_and_mul.h>

namespace lanefuse {

/// gelu(x[..., :N]) · x[..., N:], or gelu(x) · up. Large inputs of either sign stay finite.
struct GeluAndMulArgs {
  /// [..., 2 · N], in f32, f16 or bf16; with up, it is the gate alone: [..., N]
  ConstAnyView x{};
  /// [..., N], in x's dtype
  AnyView out{};
  GeluApproximation approximate = GeluApproximation::kNone;
  /// optional [..., N], in x's dtype
  ConstAnyView up{};
};

void gelu_and_mul(CpuStream stream, const GeluAndMulArgs& args);
void gelu_and_mul(CudaStream stream, const GeluAndMulArgs& args);

template <>
struct detail::Signature<GeluAndMulArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.up, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.approximate);
  }
  static void call(auto stream, const GeluAndMulArgs& args) { gelu_and_mul(stream, args); }
};

}  // namespace lanefuse
