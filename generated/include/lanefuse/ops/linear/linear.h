// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/linear/options.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse {

/// activation(x · weightᵀ + bias) + residual. With `gated`, the first half of the weight's rows are gates and
/// the second ups, and the result is activation(gate) · up + residual. A row's bits don't depend on the other
/// rows. The weight is read where it lies, and may be transposed.
struct LinearArgs {
  /// [..., k], in f32, f16 or bf16
  ConstAnyView x{};
  /// [n, k], in x's dtype, or a QuantizedWeight
  AnyWeight weight{};
  /// [..., width], in x's dtype or f32; it may be exactly residual; the width is n, or half of it with
  /// `gated`
  AnyView out{};
  /// optional [n], in x's dtype
  ConstAnyView bias{};
  /// as for fused_experts
  LinearActivation activation = LinearActivation::kNone;
  bool gated = false;
  /// optional [..., width], in x's dtype or f32
  ConstAnyView residual{};
  /// scratch_bytes(args) bytes; none without `quantize_input`
  Scratch scratch{};
  /// for fp8 weights: the rows become e4m3 first, with a scale for each 128 columns
  bool quantize_input = false;
};

void linear(CpuStream stream, const LinearArgs& args);
void linear(CudaStream stream, const LinearArgs& args);
size_t scratch_bytes(const LinearArgs& args);

template <>
struct detail::Signature<LinearArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.weight, args.bias, args.residual, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.activation, args.gated, args.quantize_input);
  }
  static void call(auto stream, const LinearArgs& args) { linear(stream, args); }
};

}  // namespace lanefuse
