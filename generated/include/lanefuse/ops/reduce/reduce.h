// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/reduce/options.h>

namespace lanefuse {

/// The sum, mean, max, min, argmax or logsumexp of x, along dim or over all of it. NaN spreads, and is the
/// argmax. That is the first of equals, and over all of x it counts in row-major order. The max, min and
/// argmax of nothing are refused. Sums that cancel can miss the accuracy bound.
struct ReduceArgs {
  /// a view, in f32, f16 or bf16
  ConstAnyView x{};
  /// a view, in x's dtype or i64; x's shape without what is reduced; integers are for argmax
  AnyView out{};
  ReduceOp op{};
  std::optional<int> dim{};
  /// leaves what is reduced as dimensions of 1
  bool keepdim = false;
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void reduce(CpuStream stream, const ReduceArgs& args);
void reduce(CudaStream stream, const ReduceArgs& args);
size_t scratch_bytes(const ReduceArgs& args);

template <>
struct detail::Signature<ReduceArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.op, args.dim, args.keepdim);
  }
  static void call(auto stream, const ReduceArgs& args) { reduce(stream, args); }
};

}  // namespace lanefuse
