// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lanefuse {

/// rms_norm(x, weight) as fp8 values, and a scale for each row to multiply them by. With a residual,
/// residual_out = x + residual is normalised instead. A row's scale is its largest magnitude / 448, but at
/// least 2⁻¹²⁶. A row of zeros gets zeros and a scale of 1.
struct RmsNormFp8Args {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [N], in x's dtype or f32
  ConstAnyView weight{};
  /// [..., N], in e4m3
  AnyView values{};
  /// [...] or [..., 1], in f32
  AnyView scales{};
  /// optional [..., N], in x's dtype
  ConstAnyView residual{};
  /// with residual, [..., N], in x's dtype; it may be exactly residual or x
  AnyView residual_out{};
  /// 0 or more
  float eps = 1e-06F;
};

void rms_norm_fp8(CpuStream stream, const RmsNormFp8Args& args);
void rms_norm_fp8(CudaStream stream, const RmsNormFp8Args& args);

template <>
struct detail::Signature<RmsNormFp8Args> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.weight, args.residual, args.values, args.scales, args.residual_out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.eps);
  }
  static void call(auto stream, const RmsNormFp8Args& args) { rms_norm_fp8(stream, args); }
};

}  // namespace lanefuse
