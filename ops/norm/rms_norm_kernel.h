#pragma once

#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/norm/parts.h>
#include <lanefuse/ops/norm/rms_norm.h>

namespace lanefuse::detail {

struct RmsNorm {
  float eps;
  float weight_offset;

  LF_FN void exec(auto& row, auto x, auto residual, auto weight, auto y, auto residual_out) const {
    const auto h = keep_input(row, x, residual, residual_out);
    row.store(y, over_rms(row, h, eps) * (row.load(weight) + (weight ? weight_offset : 1.0F)));
  }
};

struct RmsNormOfWideSum {
  static constexpr bool kFewKernels = true;
  float eps;
  float weight_offset;

  LF_FN void exec(auto& row, auto x, auto residual, auto weight, auto wide_weight, auto y,
                  auto residual_out) const {
    const auto h = row.store_keep(residual_out, row.load(x) + row.load(residual));
    row.store(y, over_rms(row, h, eps) * (load_either(row, weight, wide_weight) + weight_offset));
  }
};

template <>
struct Definition<FusedAddRmsNormArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedAddRmsNormArgs& args) {
    if constexpr (HalfFloat<T>) {
      if (holds_floats(args.residual)) {
        const auto [weight, wide_weight] = read_as_either<T>(args.weight);
        return execute_rows<kFusion>(stream, RmsNormOfWideSum{args.eps, args.weight_offset},
                                     read_as<T>(args.x), read_as<float>(args.residual), weight, wide_weight,
                                     write_as<T>(args.y), write_as<float>(args.residual_out));
      }
    }
    with_parameter_type<T>(holds_floats(args.weight), [&]<class Weight>(Weight) {
      execute_rows<kFusion>(stream, RmsNorm{args.eps, args.weight_offset}, read_as<T>(args.x),
                            read_if_given<T>(args.residual), read_if_given<Weight>(args.weight),
                            write_as<T>(args.y), write_if_given<T>(args.residual_out));
    });
  }
};

template <>
struct Definition<RmsNormArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const RmsNormArgs& args) {
    Definition<FusedAddRmsNormArgs>::launch<kFusion, T>(
        stream, {args.x, {}, args.weight, args.out, {}, args.eps, args.weight_offset});
  }
};

}  // namespace lanefuse::detail
