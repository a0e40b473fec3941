// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/group_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// The gradients of group_norm, with each group as a row. The images are added up in an order that only their
/// number decides.
struct GroupNormBackwardArgs {
  /// [batch, groups, size of a group], in f32, f16 or bf16; a row holds the channels of its group, one after
  /// another
  ConstAnyView x{};
  /// [batch, groups, size of a group], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// optional [channels], in x's dtype or f32
  ConstAnyView weight{};
  /// optional [channels], in x's dtype or f32
  ConstAnyView bias{};
  /// [batch, groups, size of a group], in x's dtype
  AnyView dx{};
  /// [channels], in f32
  AnyView dweight{};
  /// [channels], in f32
  AnyView dbias{};
  /// 0 or more
  int channels{};
  /// 0 or more
  float eps = 1e-05F;
  NormActivation activation = NormActivation::kNone;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void group_norm_backward(CpuStream stream, const GroupNormBackwardArgs& args);
void group_norm_backward(CudaStream stream, const GroupNormBackwardArgs& args);
size_t scratch_bytes(const GroupNormBackwardArgs& args);

template <>
struct detail::Signature<GroupNormBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.weight, args.bias, args.dx, args.dweight, args.dbias);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.channels, args.eps, args.activation);
  }
  static void call(auto stream, const GroupNormBackwardArgs& args) { group_norm_backward(stream, args); }
};

}  // namespace lanefuse
