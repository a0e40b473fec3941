#pragma once

#include <lanefuse/ops/norm/ada_layer_norm.h>
#include <lanefuse/ops/norm/ada_layer_norm_zero.h>
#include <lanefuse/ops/norm/fused_add_layer_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/parts.h>

namespace lanefuse::detail {

/// All four layer norms: an Ada norm's scale and shift are a weight and a bias that differ between rows.
struct LayerNorm {
  float eps;

  LF_FN void exec(auto& row, auto x, auto residual, auto weight, auto bias, auto gate, auto y,
                  auto residual_out) const {
    const auto h = keep_input(row, x, residual, residual_out);
    const auto normed = standardized(row, h, eps);
    const auto affine = [&] {
      return lanefuse::fma(normed, row.load(weight) + (weight ? 0.0F : 1.0F), row.load(bias));
    };
    gate ? row.store(y, row.load(gate) * affine()) : row.store(y, affine());
  }
};

struct LayerNormCall {
  ConstAnyView x{};
  ConstAnyView residual{};
  ConstAnyView weight{};
  ConstAnyView bias{};
  ConstAnyView gate{};
  AnyView y{};
  AnyView residual_out{};
  float eps;
};

/// `Op::call(args)` gives an op's arguments as a LayerNormCall.
template <class Op>
struct LayerNormKernels {
  /// Some parameters are halves and some are floats. That is rare, so it gets no wide kernels.
  struct Mixed {};

  static void dispatch(const auto& args, const auto& with) {
    const LayerNormCall call = Op::call(args);
    bool floats = false;
    bool halves = false;
    for (const ConstAnyView* view : {&call.weight, &call.bias, &call.gate}) {
      if (view->is_given()) (holds_floats(*view) ? floats : halves) = true;
    }
    if (floats && halves)
      return DTypeSet<fp16, bf16>::dispatch(call.x.dtype(), [&](auto half) { with(half, Mixed{}); });
    dispatch_with_parameter(call.x, floats, with);
  }

  template <TF kFusion, class T, class Parameter>
  static void launch(auto stream, const auto& args, T /*type*/, Parameter /*type*/) {
    constexpr bool kMixed = std::same_as<Parameter, Mixed>;
    const LayerNormCall call = Op::call(args);
    const auto parameter = [](const ConstAnyView& view) {
      if constexpr (kMixed) {
        return Optional{WideningRead<T, float>(view), view.is_given()};
      } else {
        return read_if_given<Parameter>(view);
      }
    };
    execute_rows<kMixed ? TF::DISABLED : kFusion>(stream, LayerNorm{call.eps}, read_as<T>(call.x),
                                                  read_if_given<T>(call.residual), parameter(call.weight),
                                                  parameter(call.bias), parameter(call.gate),
                                                  write_as<T>(call.y), write_if_given<T>(call.residual_out));
  }

 private:
  friend Op;
  LayerNormKernels() = default;
};

/// Gives the Ada operands x's shape, in as few dimensions as they allow: the wide kernels take three.
inline LayerNormCall with_broadcasts(LayerNormCall call) {
  for (ConstAnyView* view : {&call.weight, &call.bias, &call.gate}) {
    if (view->is_given()) layout_of(*view) = layout_of(*view).broadcast_to(call.x.shape());
  }
  merge_dims(0, call.x.shape().rank() - 1, call.x, call.weight, call.bias, call.gate, call.y);
  return call;
}

template <>
struct Definition<LayerNormArgs> : LayerNormKernels<Definition<LayerNormArgs>> {
  static constexpr const char* kName = "layer_norm";

  static void check(const LayerNormArgs& args) {
    const NormChecks check(kName, args.x);
    check.optional_parameter("weight", args.weight);
    check.optional_parameter("bias", args.bias);
    check.like_x("out", args.out);
    check.eps(args.eps);
  }
  static auto views(const LayerNormArgs& args) {
    return std::array{sharable("x", args.x), apart("weight", args.weight), apart("bias", args.bias),
                      sharable("out", args.out)};
  }
  static LayerNormCall call(const LayerNormArgs& args) {
    return {.x = args.x, .weight = args.weight, .bias = args.bias, .y = args.out, .eps = args.eps};
  }
};

template <>
struct Definition<FusedAddLayerNormArgs> : LayerNormKernels<Definition<FusedAddLayerNormArgs>> {
  static constexpr const char* kName = "fused_add_layer_norm";

  static void check(const FusedAddLayerNormArgs& args) {
    const NormChecks check(kName, args.x);
    check.like_x("residual", args.residual);
    check.parameter("weight", args.weight);
    check.parameter("bias", args.bias);
    check.like_x("y", args.y);
    check.like_x("residual_out", args.residual_out);
    check.eps(args.eps);
  }
  static auto views(const FusedAddLayerNormArgs& args) {
    return std::array{sharable("x", args.x),        sharable("residual", args.residual),
                      apart("weight", args.weight), apart("bias", args.bias),
                      sharable("y", args.y),        sharable("residual_out", args.residual_out)};
  }
  static LayerNormCall call(const FusedAddLayerNormArgs& args) {
    return {args.x, args.residual, args.weight, args.bias, {}, args.y, args.residual_out, args.eps};
  }
};

template <>
struct Definition<AdaLayerNormArgs> : LayerNormKernels<Definition<AdaLayerNormArgs>> {
  static constexpr const char* kName = "ada_layer_norm";

  static void check(const AdaLayerNormArgs& args) {
    const NormChecks check(kName, args.x);
    check.broadcasts("scale", args.scale);
    check.broadcasts("shift", args.shift);
    check.like_x("out", args.out);
    check.eps(args.eps);
  }
  static auto views(const AdaLayerNormArgs& args) {
    return std::array{sharable("x", args.x), sharable("scale", args.scale), sharable("shift", args.shift),
                      sharable("out", args.out)};
  }
  static LayerNormCall call(const AdaLayerNormArgs& args) {
    return with_broadcasts(
        {.x = args.x, .weight = args.scale, .bias = args.shift, .y = args.out, .eps = args.eps});
  }
};

template <>
struct Definition<AdaLayerNormZeroArgs> : LayerNormKernels<Definition<AdaLayerNormZeroArgs>> {
  static constexpr const char* kName = "ada_layer_norm_zero";

  static void check(const AdaLayerNormZeroArgs& args) {
    const NormChecks check(kName, args.x);
    check.broadcasts("scale", args.scale);
    check.broadcasts("shift", args.shift);
    check.broadcasts("gate", args.gate);
    check.like_x("out", args.out);
    check.eps(args.eps);
  }
  static auto views(const AdaLayerNormZeroArgs& args) {
    return std::array{sharable("x", args.x), sharable("scale", args.scale), sharable("shift", args.shift),
                      sharable("gate", args.gate), sharable("out", args.out)};
  }
  static LayerNormCall call(const AdaLayerNormZeroArgs& args) {
    return with_broadcasts({args.x, {}, args.scale, args.shift, args.gate, args.out, {}, args.eps});
  }
};

}  // namespace lanefuse::detail
