// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/quant/options.h>

namespace lanefuse {

/// x as fp8 values, and for each block of a row a scale to multiply them by. A block's scale is its largest
/// magnitude / 448, but at least 2⁻¹²⁶. A block of zeros gets 1. A row's last block may be shorter.
struct QuantizeFp8Args {
  /// [..., N], in f32, f16 or bf16
  ConstAnyView x{};
  /// [..., N], in e4m3
  AnyView values{};
  /// [..., ⌈N / block⌉], in f32
  AnyView scales{};
  /// 1 or more
  int block = 128;
};

void quantize_fp8(CpuStream stream, const QuantizeFp8Args& args);
void quantize_fp8(CudaStream stream, const QuantizeFp8Args& args);

template <>
struct detail::Signature<QuantizeFp8Args> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.values, args.scales);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.block);
  }
  static void call(auto stream, const QuantizeFp8Args& args) { quantize_fp8(stream, args); }
};

}  // namespace lanefuse
