#pragma once

#include <lanefuse/ops/norm/layer_norm_call.h>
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

struct LayerNormOfWideSum {
  static constexpr bool kFewKernels = true;
  float eps;

  LF_FN void exec(auto& row, auto x, auto residual, auto weight, auto wide_weight, auto bias, auto wide_bias,
                  auto y, auto residual_out) const {
    const auto h = row.store_keep(residual_out, row.load(x) + row.load(residual));
    row.store(y, lanefuse::fma(standardized(row, h, eps), load_either(row, weight, wide_weight),
                               load_either(row, bias, wide_bias)));
  }
};

template <TF kFusion, class T>
void run_layer_norm(auto stream, const LayerNormCall& call, const auto& read_parameter) {
  execute_rows<kFusion>(stream, LayerNorm{call.eps}, read_as<T>(call.x), read_if_given<T>(call.residual),
                        read_parameter(call.weight), read_parameter(call.bias), read_parameter(call.gate),
                        write_as<T>(call.y), write_if_given<T>(call.residual_out));
}

template <OneOf<LayerNormArgs, FusedAddLayerNormArgs, AdaLayerNormArgs, AdaLayerNormZeroArgs> Args>
struct Definition<Args> {
  template <TF kFusion, class T>
  static void launch(auto stream, const Args& args) {
    const LayerNormCall call = as_call(args);
    const auto any_has = [&](DType dtype) {
      return std::ranges::any_of(std::array{&call.weight, &call.bias, &call.gate}, [&](const auto* view) {
        return view->is_given() && view->dtype() == dtype;
      });
    };
    if constexpr (HalfFloat<T>) {
      if (holds_floats(call.residual)) {
        const auto [weight, wide_weight] = read_as_either<T>(call.weight);
        const auto [bias, wide_bias] = read_as_either<T>(call.bias);
        return execute_rows<kFusion>(stream, LayerNormOfWideSum{call.eps}, read_as<T>(call.x),
                                     read_as<float>(call.residual), weight, wide_weight, bias, wide_bias,
                                     write_as<T>(call.y), write_as<float>(call.residual_out));
      }
      // Parameters of both types are rare, so they get no wide kernels.
      if (any_has(DType::f32) && any_has(kDTypeOf<T>))
        return run_layer_norm<TF::DISABLED, T>(stream, call, widen_if_given<T, float>);
    }
    with_parameter_type<T>(any_has(DType::f32), [&]<class Parameter>(Parameter) {
      run_layer_norm<kFusion, T>(stream, call, read_if_given<Parameter>);
    });
  }
};

}  // namespace lanefuse::detail
