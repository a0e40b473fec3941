#pragma once

#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/ada_layer_norm_zero.h>
#include <lanefuse/ops/norm/fused_add_layer_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>

namespace lanefuse::detail {

/// The arguments of any of the four layer norms.
struct LayerNormCall {
  ConstAnyView x{}, residual{}, weight{}, bias{}, gate{};
  AnyView y{}, residual_out{};
  float eps;
};

inline LayerNormCall as_call(const LayerNormArgs& args) {
  return {.x = args.x, .weight = args.weight, .bias = args.bias, .y = args.out, .eps = args.eps};
}
inline LayerNormCall as_call(const FusedAddLayerNormArgs& args) {
  return {args.x, args.residual, args.weight, args.bias, {}, args.y, args.residual_out, args.eps};
}
/// Gives the operands x's shape, in as few dimensions as they allow: the wide kernels take three.
inline LayerNormCall as_call(const AdaLayerNormZeroArgs& args) {
  LayerNormCall call{args.x, {}, args.scale, args.shift, args.gate, args.out, {}, args.eps};
  for (ConstAnyView* view : {&call.weight, &call.bias, &call.gate}) {
    if (view->is_given()) layout_of(*view) = layout_of(*view).broadcast_to(call.x.shape());
  }
  merge_dims(0, call.x.shape().rank() - 1, call.x, call.weight, call.bias, call.gate, call.y);
  return call;
}
inline LayerNormCall as_call(const AdaLayerNormArgs& args) {
  return as_call(AdaLayerNormZeroArgs{args.x, args.scale, args.shift, {}, args.out, args.eps});
}

}  // namespace lanefuse::detail
