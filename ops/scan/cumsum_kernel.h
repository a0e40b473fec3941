#pragma once

#include <lanefuse/core/execution_model/execute_scan.h>
#include <lanefuse/ops/memory/per_thread.h>
#include <lanefuse/ops/scan/cumsum.h>

namespace lanefuse::detail {

using CumsumTypes = DTypeSet<float, fp16, bf16, int32_t, int64_t>;

template <AnyStream Stream>
void check(Stream stream, const CumsumArgs& args) {
  constexpr const char* kOp = "cumsum";
  CumsumTypes::check(kOp, "x", args.x);
  check_view(kOp, "out", args.out, args.x.shape(), {args.x.dtype()});
  check_scratch(kOp, args.scratch, scratch_bytes(args));
  check_memory(kOp, stream,
               {{{"x"}, args.x, InPlace::kAllowed},
                {{"out"}, args.out, InPlace::kAllowed},
                {{"scratch"}, args.scratch}});
}

template <TF kFusion, AnyStream Stream>
void run(Stream stream, const CumsumArgs& args) {
  check(stream, args);
  const auto as_rows = [&](const auto& view) {
    return (args.reverse ? view.flip(args.dim) : view).transpose(args.dim, -1);
  };
  CumsumTypes::dispatch(args.x.dtype(), [&]<class T>(T) {
    execute_scan<kFusion>(stream, args.scratch, PerThreadRead{as_rows(args.x.as<T>())},
                          Scan{Sum<Widened<T>>{}, args.exclusive}, Cast<T>{},
                          PerThreadWrite{as_rows(args.out.as<T>())});
  });
}

}  // namespace lanefuse::detail
