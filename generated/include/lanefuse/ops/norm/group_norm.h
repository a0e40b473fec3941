// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// activation(layer_norm over each group of channels · weight + bias), with a weight and a bias for each
/// channel. The bits are the same in any memory format. From Python, channels-last x gives a channels-last
/// result.
struct GroupNormArgs {
  /// a view, in f32, f16 or bf16; [batch, C, ...]
  ConstAnyView x{};
  /// optional [C], in x's dtype or f32
  ConstAnyView weight{};
  /// optional [C], in x's dtype or f32
  ConstAnyView bias{};
  /// a view, in x's dtype; it may be exactly x; of x's shape
  AnyView out{};
  /// 1 or more; it divides C
  int groups{};
  /// 0 or more
  float eps = 1e-05F;
  NormActivation activation = NormActivation::kNone;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void group_norm(CpuStream stream, const GroupNormArgs& args);
void group_norm(CudaStream stream, const GroupNormArgs& args);
size_t scratch_bytes(const GroupNormArgs& args);

template <>
struct detail::Signature<GroupNormArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.weight, args.bias, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.groups, args.eps, args.activation);
  }
  static void call(auto stream, const GroupNormArgs& args) { group_norm(stream, args); }
};

}  // namespace lanefuse
