#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/quant/dequantize.h>
#include <lanefuse/ops/quant/formats.h>

namespace lanefuse::detail {

template <>
struct Definition<DequantizeArgs> {
  template <TF kFusion, class Code>
  static void launch(auto stream, const DequantizeArgs& args) {
    const QuantizedWeight weight(args.format, args.codes, args.scales, args.zeros);
    check_view(name_of(args), "out", args.out, weight.shape(), {args.out.dtype()});
    DTypeSet<float, fp16, bf16>::dispatch(args.out.dtype(), [&]<class T>(T) {
      execute_operations<kFusion>(stream, read_of(weight), Cast<T>{}, write_as<T>(args.out));
    });
  }
};

}  // namespace lanefuse::detail
