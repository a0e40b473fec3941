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

template <>
struct Definition<FusedAddRmsNormArgs> {
  static constexpr const char* kName = "fused_add_rms_norm";

  static void check(const FusedAddRmsNormArgs& args) {
    const NormChecks check(kName, args.x);
    check.like_x("residual", args.residual);
    check.parameter("weight", args.weight);
    check.like_x("y", args.y);
    check.like_x("residual_out", args.residual_out);
    check.eps(args.eps);
  }
  static auto views(const FusedAddRmsNormArgs& args) {
    return std::array{sharable("x", args.x), sharable("residual", args.residual),
                      apart("weight", args.weight), sharable("y", args.y),
                      sharable("residual_out", args.residual_out)};
  }
  static void dispatch(const auto& args, const auto& with) {
    dispatch_with_parameter(args.x, holds_floats(args.weight), with);
  }
  template <TF kFusion, class T, class Weight>
  static void launch(auto stream, const FusedAddRmsNormArgs& args, T /*type*/, Weight /*type*/) {
    execute_rows<kFusion>(stream, RmsNorm{args.eps, args.weight_offset}, read_as<T>(args.x),
                          read_if_given<T>(args.residual), read_if_given<Weight>(args.weight),
                          write_as<T>(args.y), write_if_given<T>(args.residual_out));
  }
};

template <>
struct Definition<RmsNormArgs> {
  static constexpr const char* kName = "rms_norm";
  using General = Definition<FusedAddRmsNormArgs>;

  static void check(const RmsNormArgs& args) {
    const NormChecks check(kName, args.x);
    check.optional_parameter("weight", args.weight);
    check.like_x("out", args.out);
    check.eps(args.eps);
  }
  static auto views(const RmsNormArgs& args) {
    return std::array{sharable("x", args.x), apart("weight", args.weight), sharable("out", args.out)};
  }
  static void dispatch(const RmsNormArgs& args, const auto& with) { General::dispatch(args, with); }
  template <TF kFusion>
  static void launch(auto stream, const RmsNormArgs& args, auto... types) {
    General::launch<kFusion>(stream,
                             {.x = args.x,
                              .weight = args.weight,
                              .y = args.out,
                              .eps = args.eps,
                              .weight_offset = args.weight_offset},
                             types...);
  }
};

}  // namespace lanefuse::detail
