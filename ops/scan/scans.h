#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/scan/execute_scan.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/scan/scan_shape.h>
#include <lanefuse/ops/scan/segments.h>

namespace lanefuse::detail {

/// A view of x's shape with the scanned dimension where the pattern expects it.
template <ScanAxis kAxis, class Void>
ErasedView<Void> arranged(ErasedView<Void> view, int dim) {
  layout_of(view) = layout_of(view).transposed(dim, kAxis == ScanAxis::kX ? -1 : -2);
  return view;
}

/// The Definition of a scan with this Operation.
template <template <class> class Combine>
struct ScanOf {
  static size_t scratch_bytes(const auto& args) {
    return ScanShape(name_of(args), args.x, args.dim)
        .scratch_bytes(kIsFloatProduct<Combine<float>>, args.segment_ids.is_given());
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const auto& args) {
    const ScanShape shape(name_of(args), args.x, args.dim);
    const auto into = [&]<class Out>(Out) {
      shape.goes_down_columns() ? scan<kFusion, T, Out, ScanAxis::kY>(stream, args, shape)
                                : scan<kFusion, T, Out, ScanAxis::kX>(stream, args, shape);
    };
    if constexpr (std::same_as<T, int32_t>) {
      if (args.out.dtype() == DType::i64) return into(int64_t{});
    }
    into(T{});
  }

 private:
  template <TF kFusion, class T, class Out, ScanAxis kAxis>
  static void scan(auto stream, const auto& args, const ScanShape& shape) {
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
