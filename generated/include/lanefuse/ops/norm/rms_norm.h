// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// x / sqrt(mean(x²) + eps) · (weight_offset + weight), over the last dimension. Without a weight the factor
/// is 1, whatever the offset.
struct RmsNormArgs {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// optional [N], in x's dtype or f32
  ConstAnyView weight{};
  /// [..., N], in x's dtype; it may be exactly x
  AnyView out{};
  /// 0 or more
  float eps = 1e-06F;
  /// 1 for Gemma
  float weight_offset = 0.0F;
};

void rms_norm(CpuStream stream, const RmsNormArgs& args);
void rms_norm(CudaStream stream, const RmsNormArgs& args);

class RMSNormFwdOp : public detail::OpObject<RmsNormArgs, RmsNormConfig> {
 public:
  explicit RMSNormFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const ConstAnyView& weight, const AnyView& out
  ) const {
    call(stream, {x, weight, out, config().eps, config().weight_offset});
  }
};

template <>
struct detail::Signature<RmsNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.weight, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps, args.weight_offset);
  }
  static void call(auto stream, const RmsNormArgs& args) { rms_norm(stream, args); }
};

}  // namespace lanefuse
