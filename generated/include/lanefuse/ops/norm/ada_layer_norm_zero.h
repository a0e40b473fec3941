// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// gate · (scale · layer_norm(x) + shift). The factor is scale itself, not 1 + scale.
struct AdaLayerNormZeroArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// broadcasts to x, in x's dtype or f32; as [B, 1, N] does to [B, T, N]
  ConstAnyView scale{};
  /// broadcasts to x, in x's dtype or f32
  ConstAnyView shift{};
  /// broadcasts to x, in x's dtype or f32
  ConstAnyView gate{};
  /// [..., N], in x's dtype; it may be exactly x, scale, shift or gate
  AnyView out{};
  /// 0 or more
  float eps = 1e-05F;
};

void ada_layer_norm_zero(CpuStream stream, const AdaLayerNormZeroArgs& args);
void ada_layer_norm_zero(CudaStream stream, const AdaLayerNormZeroArgs& args);

class AdaLayerNormZeroFwdOp : public detail::OpObject<AdaLayerNormZeroArgs, LayerNormConfig> {
 public:
  explicit AdaLayerNormZeroFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& scale, const ConstAnyView& shift,
      const ConstAnyView& gate, const AnyView& out
  ) const {
    call(stream, {x, scale, shift, gate, out, config().eps});
  }
};

template <>
struct detail::Signature<AdaLayerNormZeroArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.scale, args.shift, args.gate, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const AdaLayerNormZeroArgs& args) { ada_layer_norm_zero(stream, args); }
};

}  // namespace lanefuse
