#pragma once

#include <lanefuse/core/execution_model/execute_operations.h>
#include <lanefuse/core/execution_model/execute_scan.h>
#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/scan/scan_shape.h>
#include <lanefuse/ops/scan/segments.h>

namespace lanefuse::detail {

/// A view of x's shape with the scanned dimension where the pattern expects it.
template <ScanAxis kAxis, class Void>
ErasedView<Void> arranged(ErasedView<Void> view, int dim) {
  layout_of(view) = layout_of(view).transposed(dim, kAxis == ScanAxis::kX ? -1 : -2);
  return view;
}

template <class Op, template <class> class Combine>
struct ScanKernels {
  using Types = DTypeSet<float, fp16, bf16, int32_t, int64_t>;
  template <ScanAxis kAxis>
  using Along = std::integral_constant<ScanAxis, kAxis>;

  static void check(const auto& args) {
    Types::check(Op::kName, "x", args.x);
    const ScanShape shape(Op::kName, args.x, args.dim);
    const DType wide = args.x.dtype() == DType::i32 ? DType::i64 : args.x.dtype();
    check_view(Op::kName, "out", args.out, args.x.shape(), {args.x.dtype(), wide});
    if (args.segment_ids.is_given())
      check_view(Op::kName, "segment_ids", args.segment_ids, {shape.length}, {DType::i32, DType::i64});
  }
  static auto views(const auto& args) {
    return std::array{sharable("x", args.x), apart("segment_ids", args.segment_ids),
                      sharable("out", args.out)};
  }
  static void dispatch(const auto& args, const auto& with) {
    const bool columns = ScanShape(Op::kName, args.x, args.dim).goes_down_columns();
    const auto with_types = [&](auto... types) {
      columns ? with(types..., Along<ScanAxis::kY>{}) : with(types..., Along<ScanAxis::kX>{});
    };
    if (args.out.dtype() != args.x.dtype()) return with_types(int32_t{}, int64_t{});
    Types::dispatch(args.x.dtype(), [&](auto type) { with_types(type, type); });
  }

  template <TF kFusion, class T, class Out, ScanAxis kAxis>
  static void launch(auto stream, const auto& args, T /*type*/, Out /*type*/, Along<kAxis> /*axis*/) {
    const ScanShape shape(Op::kName, args.x, args.dim);
    if (args.x.extent().elements() == 0) return;
    ConstAnyView x = args.x;
    AnyView out = args.out;
    merge_dims(shape.dim + 1, x.shape().rank(), x, out);
    const auto read = read_as<T>(arranged<kAxis>(x, shape.dim));
    const auto write = write_as<Out>(arranged<kAxis>(out, shape.dim));
    using Value = Widened<Out>;
    const Combine<Value> combine;
    if (!args.segment_ids.is_given())
      return run_scan_steps<kFusion, kAxis>(stream, args.scratch, read, Cast<Value>{},
                                            Scan{combine, args.exclusive, args.reverse}, Cast<Out>{}, write);

    // Flags of x's own size keep its pack width, whatever the ids' dtype.
    const View<T> flags(reinterpret_cast<T*>(args.scratch.data()), {shape.length}, x.device());
    const BoundaryRead boundaries{WideningRead<int32_t, int64_t>(args.segment_ids),
                                  args.exclusive == args.reverse ? -1 : 1};
    execute_operations<kFusion>(stream, boundaries, Cast<T>{}, PerThreadWrite{flags});
    const int64_t rest = args.scratch.extent().elements() - static_cast<int64_t>(shape.flag_bytes());
    // Inside Segmented, the pattern would not see that a product needs its exponent apart.
    constexpr bool kScales = kIsFloatProduct<Combine<Value>>;
    const auto joined = joining(combine);
    run_scan_steps<kFusion, kAxis>(
        stream, Scratch(args.scratch.data() + shape.flag_bytes(), {rest}, x.device()), read,
        std::conditional_t<kScales, ToScaled<float>, Cast<Value>>{},
        flag_read<kAxis>(flags, read.view.extent()),
        PairWithFlag<Joined<Combine<Value>>>{joined.identity(), args.exclusive},
        Scan{Segmented<std::remove_const_t<decltype(joined)>>{joined}, args.exclusive, args.reverse},
        WithoutFlag{}, std::conditional_t<kScales, FromScaled<float>, Cast<Value>>{}, Cast<Out>{}, write);
  }

 private:
  friend Op;
  ScanKernels() = default;

  template <ScanAxis kAxis, class T>
  static auto flag_read(const View<T>& flags, const Extent& extent) {
    if constexpr (kAxis == ScanAxis::kX) {
      return PerThreadRead{flags};
    } else {
      return RowFlagRead<T>{flags.data(), extent};
    }
  }
};

}  // namespace lanefuse::detail
