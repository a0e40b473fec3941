#pragma once

#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/ops/memory/per_thread.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>

namespace lanefuse::detail {

struct FusedAddRmsNorm {
  float eps;
  float weight_offset;

  LF_FN void exec(auto& row, auto x, auto residual, auto weight, auto y, auto residual_out) const {
    const auto h = row.store_keep(residual_out, row.load(x) + row.load(residual));
    row.store(y, h * lanefuse::rsqrt(row.mean(h * h) + eps) * (row.load(weight) + weight_offset));
  }
};

template <AnyStream Stream>
void check(Stream stream, const FusedAddRmsNormArgs& args) {
  constexpr const char* kOp = "fused_add_rms_norm";
  FloatTypes::check(kOp, "x", args.x);
  const Dims& shape = args.x.shape();
  const DType dtype = args.x.dtype();
  if (shape.rank() == 0) refuse(kOp, "x must have shape [..., N], but has []");
  check_view(kOp, "residual", args.residual, shape, {dtype});
  check_view(kOp, "weight", args.weight, {args.x.extent().width}, {dtype, DType::f32});
  check_view(kOp, "y", args.y, shape, {dtype});
  check_view(kOp, "residual_out", args.residual_out, shape, {dtype});
  if (args.eps < 0 || lanefuse::is_nan(args.eps)) refuse(kOp, "eps must be 0 or more, but is ", args.eps);
  check_memory(kOp, stream,
               {{{"x"}, args.x, InPlace::kAllowed},
                {{"residual"}, args.residual, InPlace::kAllowed},
                {{"weight"}, args.weight},
                {{"y"}, args.y, InPlace::kAllowed},
                {{"residual_out"}, args.residual_out, InPlace::kAllowed}});
}

template <TF kFusion, AnyStream Stream>
void run(Stream stream, const FusedAddRmsNormArgs& args) {
  check(stream, args);
  FloatTypes::dispatch(args.x.dtype(), [&]<class T>(T) {
    const auto launch = [&](const auto& weight) {
      execute_rows<kFusion>(stream, FusedAddRmsNorm{args.eps, args.weight_offset},
                            PerThreadRead{args.x.as<T>()}, PerThreadRead{args.residual.as<T>()},
                            PerThreadRead{weight}, PerThreadWrite{args.y.as<T>()},
                            PerThreadWrite{args.residual_out.as<T>()});
    };
    args.weight.dtype() == DType::f32 ? launch(args.weight.as<float>()) : launch(args.weight.as<T>());
  });
}

}  // namespace lanefuse::detail
