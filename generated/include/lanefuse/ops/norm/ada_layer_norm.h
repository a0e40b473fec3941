// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// scale · layer_norm(x) + shift. The factor is scale itself, not 1 + scale.
struct AdaLayerNormArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// broadcasts to x, in x's dtype or f32; as [B, 1, N] does to [B, T, N]
  ConstAnyView scale{};
  /// broadcasts to x, in x's dtype or f32
  ConstAnyView shift{};
  /// [..., N], in x's dtype; it may be exactly x, scale or shift
  AnyView out{};
  /// 0 or more
  float eps = 1e-05F;
};

void ada_layer_norm(CpuStream stream, const AdaLayerNormArgs& args);
void ada_layer_norm(CudaStream stream, const AdaLayerNormArgs& args);

class AdaLayerNormFwdOp : public detail::OpObject<AdaLayerNormArgs, LayerNormConfig> {
 public:
  explicit AdaLayerNormFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& scale, const ConstAnyView& shift,
      const AnyView& out
  ) const {
    call(stream, {x, scale, shift, out, config().eps});
  }
};

template <>
struct detail::Signature<AdaLayerNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.scale, args.shift, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const AdaLayerNormArgs& args) { ada_layer_norm(stream, args); }
};

}  // namespace lanefuse
