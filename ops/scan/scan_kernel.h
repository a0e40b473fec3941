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
    check_view(Op::kName, "out", args.out, args.x.shape(), {args.x.dtype()});
    if (args.segment_ids.is_given())
      check_view(Op::kName, "segment_ids", args.segment_ids, {shape.length}, {DType::i32, DType::i64});
  }
  static auto views(const auto& args) {
    return std::array{sharable("x", args.x), apart("segment_ids", args.segment_ids),
                      sharable("out", args.out)};
  }
  static void dispatch(const auto& args, const auto& with) {
    const bool columns = ScanShape(Op::kName, args.x, args.dim).goes_down_columns();
    Types::dispatch(args.x.dtype(), [&](auto type) {
      columns ? with(type, Along<ScanAxis::kY>{}) : with(type, Along<ScanAxis::kX>{});
    });
  }

  template <TF kFusion, class T, ScanAxis kAxis>
  static void launch(auto stream, const auto& args, T /*type*/, Along<kAxis> /*axis*/) {
    const ScanShape shape(Op::kName, args.x, args.dim);
    if (args.x.extent().elements() == 0) return;
    ConstAnyView x = args.x;
    AnyView out = args.out;
    merge_dims(shape.dim + 1, x.shape().rank(), x, out);
    const auto read = read_as<T>(arranged<kAxis>(x, shape.dim));
    const auto write = write_as<T>(arranged<kAxis>(out, shape.dim));
    const Combine<Widened<T>> combine;
    if (!args.segment_ids.is_given())
      return run_scan_steps<kFusion, kAxis>(stream, args.scratch, read,
                                            Scan{combine, args.exclusive, args.reverse}, Cast<T>{}, write);

    // Flags of x's own size keep its pack width, whatever the ids' dtype.
    const View<T> flags(reinterpret_cast<T*>(args.scratch.data()), {shape.length}, x.device());
    const BoundaryRead boundaries{WideningRead<int32_t, int64_t>(args.segment_ids),
                                  args.exclusive == args.reverse ? -1 : 1};
    execute_operations<kFusion>(stream, boundaries, Cast<T>{}, PerThreadWrite{flags});
    const int64_t rest = args.scratch.extent().elements() - static_cast<int64_t>(shape.flag_bytes());
    run_scan_steps<kFusion, kAxis>(
        stream, Scratch(args.scratch.data() + shape.flag_bytes(), {rest}, x.device()), read,
        flag_read<kAxis>(flags, read.view.extent()),
        PairWithFlag<Widened<T>>{combine.identity(), args.exclusive},
        Scan{Segmented<Combine<Widened<T>>>{combine}, args.exclusive, args.reverse}, WithoutFlag{}, Cast<T>{},
        write);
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
