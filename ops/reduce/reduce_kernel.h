#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/reduce/execute_reduce.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/reduce/reduce.h>
#include <lanefuse/ops/reduce/reductions.h>

namespace lanefuse::detail {

template <>
struct Definition<ReduceArgs> {
  static void check(const ReduceArgs& args) {
    const char* const op = name_of(args);
    const Dims& shape = args.x.shape();
    if (args.dim) (void)layout_of(args.x).checked_dim(op, *args.dim);
    const bool picks = args.op == ReduceOp::kMax || args.op == ReduceOp::kMin || args.op == ReduceOp::kArgmax;
    if (picks && length(args) == 0)
      refuse(op, "x of shape ", shape, " has nothing to pick from where it is reduced");
    if (args.op == ReduceOp::kArgmax && length(args) > INT32_MAX)
      refuse(op, "argmax takes fewer than 2^31 elements for a result, but x has ", length(args));
    check_view(op, "out", args.out, reduced_shape(args, args.keepdim),
               {args.op == ReduceOp::kArgmax ? DType::i64 : args.x.dtype()});
  }

  static size_t scratch_bytes(const ReduceArgs& args) {
    const int rank = args.x.shape().rank();
    if (args.x.extent().elements() == 0 || (args.dim && (*args.dim < -rank || *args.dim >= rank))) return 0;
    const int64_t results = args.x.extent().elements() / length(args);
    const size_t value_bytes = args.op == ReduceOp::kMax || args.op == ReduceOp::kMin ? 4 : 8;
    return rounds_bytes(length(args), results, dim_of_columns(args) ? kLeastReducedRows : kPieceLength,
                        value_bytes);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const ReduceArgs& args) {
    switch (args.op) {
      case ReduceOp::kSum:
      case ReduceOp::kMean:
        return add_up<kFusion, T>(stream, args);
      case ReduceOp::kMax:
      case ReduceOp::kMin:
        return run<kFusion, T, T>(stream, args, SignedMax{{}, args.op == ReduceOp::kMax ? 1.0F : -1.0F});
      case ReduceOp::kArgmax:
        return run<kFusion, T, int64_t>(stream, args, FirstBest{});
      case ReduceOp::kLogsumexp:
        return run<kFusion, T, T>(stream, args, LogSumExp{});
    }
  }

 private:
  static int dim_of(const ReduceArgs& args) {
    return layout_of(args.x).checked_dim(name_of(args), args.dim.value_or(0));
  }
  static int64_t length(const ReduceArgs& args) {
    return args.dim ? args.x.shape()[dim_of(args)] : args.x.extent().elements();
  }

  static Dims reduced_shape(const ReduceArgs& args, bool keepdim) {
    Dims shape;
    for (int dim = 0; dim < args.x.shape().rank(); ++dim) {
      const bool is_reduced = !args.dim || dim == dim_of(args);
      if (!is_reduced || keepdim) shape = with_last(shape, is_reduced ? 1 : args.x.shape()[dim]);
    }
    return shape;
  }

  /// The other dimension along which x is dense, if there is one. Both ways give the same bits.
  static std::optional<int> dim_of_columns(const ReduceArgs& args) {
    for (int dim = args.x.shape().rank() - 1; args.dim && dim >= 0; --dim) {
      if (dim != dim_of(args) && args.x.strides()[dim] == 1 && args.x.shape()[dim] > 1) return dim;
    }
    return std::nullopt;
  }

  /// No partial sum may overflow. One of fp16 never does.
  template <TF kFusion, class T>
  static void add_up(auto stream, const ReduceArgs& args) {
    const float divisor = args.op == ReduceOp::kSum ? 1 : static_cast<float>(length(args));
    if constexpr (HalfFloat<T>) {
      if (std::same_as<T, fp16> || length(args) <= ScaledSumOver::kScale)
        return run<kFusion, T, T>(stream, args, ScaledSumOver{{}, divisor});
    }
    if constexpr (!std::same_as<T, fp16>) run<kFusion, T, T>(stream, args, SplitSumOver{{}, divisor});
  }

  template <TF kFusion, class T, class Result>
  [[gnu::noinline]] static void run(auto stream, ReduceArgs args, const auto& op) {
    if (!args.dim)
      return execute_whole_reduce<kFusion>(stream, args.scratch, read_as<T>(args.x), op,
                                           write_as<Result>(args.out));
    layout_of(args.out) = layout_of(args.out).reshape(reduced_shape(args, true));
    const auto swap = [&](int a, int b) {
      layout_of(args.x) = layout_of(args.x).transposed(a, b);
      layout_of(args.out) = layout_of(args.out).transposed(a, b);
    };
    const int dim = dim_of(args);
    const int last = args.x.shape().rank() - 1;
    const std::optional<int> columns = dim_of_columns(args);
    if (!columns) {
      swap(dim, last);
      merge_dims(0, last, args.x, args.out);
      return execute_reduce<kFusion>(stream, args.scratch, read_as<T>(args.x), op,
                                     write_as<Result>(args.out));
    }
    swap(*columns, last);
    const int moved = dim == last ? *columns : dim;
    merge_dims(moved + 1, last + 1, args.x, args.out);
    swap(moved, -2);
    merge_dims(0, args.x.shape().rank() - 2, args.x, args.out);
    execute_column_reduce<kFusion>(stream, args.scratch, read_as<T>(args.x), op, write_as<Result>(args.out));
  }
};

}  // namespace lanefuse::detail
