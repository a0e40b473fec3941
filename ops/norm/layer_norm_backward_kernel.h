#pragma once

#include <lanefuse/ops/norm/ada_layer_norm_backward.h>
#include <lanefuse/ops/norm/backward_parts.h>
#include <lanefuse/ops/norm/layer_norm_backward.h>

namespace lanefuse::detail {

/// For an Ada norm, dweight is no total.
struct LayerNormBackward {
  static constexpr bool kFewKernels = true;
  static constexpr bool kKeepsMany = true;
  float eps;

  LF_FN void exec(auto& row, auto x, auto dy, auto weight, auto wide_weight, auto dresidual, auto dx,
                  auto dweight, auto dbias) const {
    const auto h = row.keep(row.load(x));
    const auto gradient = row.keep(row.load(dy));
    const float absent = weight || wide_weight ? 0.0F : 1.0F;
    const auto weighted = row.keep(gradient * (load_either(row, weight, wide_weight) + absent));
    const Standardization normed = standardization(row, h, eps);
    row.store(dx, through_standardization(row, h, normed, eps, weighted) + row.load(dresidual));
    row.store(dweight, gradient * normed(h));
    row.store(dbias, lanefuse::cast<float>(gradient));
  }
};

template <>
struct Definition<LayerNormBackwardArgs> : WithTotals<2> {
  template <TF kFusion, class T>
  static void launch(auto stream, const LayerNormBackwardArgs& args) {
    const auto [weight, wide_weight] = read_as_either<T>(args.weight);
    execute_rows<kFusion>(stream, args.scratch, LayerNormBackward{args.eps}, read_as<T>(args.x),
                          read_as<T>(args.dy), weight, wide_weight, read_if_given<T>(args.dresidual),
                          write_as<T>(args.dx), total_of_rows(args.dweight), total_of_rows(args.dbias));
  }
};

template <>
struct Definition<AdaLayerNormBackwardArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, AdaLayerNormBackwardArgs args) {
    layout_of(args.scale) = layout_of(args.scale).broadcast_to(args.x.shape());
    merge_dims(0, args.x.shape().rank() - 1, args.x, args.dy, args.scale, args.dx, args.dscale);
    const auto [scale, wide_scale] = read_as_either<T>(args.scale);
    execute_rows<kFusion>(stream, LayerNormBackward{args.eps}, read_as<T>(args.x), read_as<T>(args.dy), scale,
                          wide_scale, read_if_given<T>({}), write_as<T>(args.dx),
                          write_as<float>(args.dscale), write_if_given<float>({}));
  }
};

}  // namespace lanefuse::detail
