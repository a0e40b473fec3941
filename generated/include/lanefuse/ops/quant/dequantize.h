// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/quant/options.h>

namespace lanefuse {

/// the weights that codes and scales stand for. The shapes and dtypes are those of a QuantizedWeight. Each
/// weight is worked out in f32, and rounded once.
struct DequantizeArgs {
  /// a view, in u8, i32 or e4m3
  ConstAnyView codes{};
  /// a view, in f32, f16, bf16 or u8
  ConstAnyView scales{};
  /// a view, in f32, f16 or bf16; [n, k] or [experts, n, k]
  AnyView out{};
  WeightFormat format = WeightFormat::kFp8Block;
  /// optional a view, in u8
  ConstAnyView zeros{};
};

void dequantize(CpuStream stream, const DequantizeArgs& args);
void dequantize(CudaStream stream, const DequantizeArgs& args);

template <>
struct detail::Signature<DequantizeArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<uint8_t, int32_t, e4m3>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.codes, args.scales, args.zeros, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.format);
  }
  static void call(auto stream, const DequantizeArgs& args) { dequantize(stream, args); }
};

}  // namespace lanefuse
