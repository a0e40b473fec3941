#pragma once

#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/norm/parts.h>
#include <lanefuse/ops/norm/rms_norm_fp8.h>
#include <lanefuse/ops/quant/fp8_row.h>

namespace lanefuse::detail {

struct RmsNormFp8 {
  float eps;

  LF_FN void exec(auto& row, auto x, auto residual, auto weight, auto values, auto scales,
                  auto residual_out) const {
    const auto h = keep_input(row, x, residual, residual_out);
    store_as_fp8(row, row.keep(over_rms(row, h, eps) * row.load(weight)), values, scales);
  }
};

template <>
struct Definition<RmsNormFp8Args> {
  template <TF kFusion, class T>
  static void launch(auto stream, const RmsNormFp8Args& args) {
    const PerThreadWrite<float> scales{
        {args.scales.as<float>().data(),
         as_column(name_of(args), "x", args.x.shape(), "scales", layout_of(args.scales)),
         args.scales.device()}};
    // Rows of length 0 are not visited, but have scales.
    if (args.x.extent().width == 0)
      return execute_operations<TF::DISABLED>(stream, Ones{scales.view.extent()}, scales);
    const float eps = std::max(args.eps, 0x1p-149F);  // With 0, a row of zeros would become NaN.
    with_parameter_type<T>(holds_floats(args.weight), [&]<class Weight>(Weight) {
      execute_rows<kFusion>(stream, RmsNormFp8{eps}, read_as<T>(args.x), read_if_given<T>(args.residual),
                            read_as<Weight>(args.weight), write_as<e4m3>(args.values), PerRow{scales},
                            write_if_given<T>(args.residual_out));
    });
  }

  struct Ones {
    Extent size;

    [[nodiscard]] LF_FN Extent extent() const { return size; }
    [[nodiscard]] static LF_FN float exec(Position /*at*/) { return 1.0F; }
  };
};

}  // namespace lanefuse::detail
