// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// (x − mean(x)) / sqrt(var(x) + eps) · weight + bias, over the last dimension. The variance is the biased
/// one. A constant row is normalised to 0.
struct LayerNormArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// optional [N], in x's dtype or f32
  ConstAnyView weight{};
  /// optional [N], in x's dtype or f32
  ConstAnyView bias{};
  /// [..., N], in x's dtype; it may be exactly x
  AnyView out{};
  /// 0 or more
  float eps = 1e-05F;
};

void layer_norm(CpuStream stream, const LayerNormArgs& args);
void layer_norm(CudaStream stream, const LayerNormArgs& args);

class LayerNormFwdOp : public detail::OpObject<LayerNormArgs, LayerNormConfig> {
 public:
  explicit LayerNormFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& weight, const ConstAnyView& bias,
      const AnyView& out
  ) const {
    call(stream, {x, weight, bias, out, config().eps});
  }
};

template <>
struct detail::Signature<LayerNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.weight, args.bias, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const LayerNormArgs& args) { layer_norm(stream, args); }
};

}  // namespace lanefuse
