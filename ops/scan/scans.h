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

/// Converts to Value, and multiplies by 2^kPower.
template <class Value, int kPower>
struct Rescale {
  [[nodiscard]] LF_FN auto exec(auto x) const {
    if constexpr (kPower == 0) {
      return lanefuse::cast<Value>(x);
    } else {
      return x * std::bit_cast<float>((127 + kPower) << 23);
    }
  }
};

/// The Definition of a scan with this Operation.
template <template <class> class Combine>
struct ScanOf {
  static size_t scratch_bytes(const auto& args) {
    return ScanShape(name_of(args), args.x, args.dim)
        .scratch_bytes(kIsFloatProduct<Combine<float>> || args.x.dtype() == DType::f32,
                       args.segment_ids.is_given());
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
    // No partial sum may overflow where the results don't. For bf16 it is enough to scale, which is exact.
    constexpr bool kAddsFloats = std::same_as<Combine<Value>, Sum<float>>;
    using Op = std::conditional_t<kAddsFloats && HalfFloat<T>, PlainSum, Combine<Value>>;
    constexpr int kPower = kAddsFloats && std::same_as<T, bf16> ? 16 : 0;
    const Rescale<Value, -kPower> down;
    const Rescale<Value, kPower> up;
    if (!args.segment_ids.is_given())
      return run_scan_steps<kFusion, kAxis>(stream, args.scratch, read, down,
                                            Scan{Op{}, args.exclusive, args.reverse}, up, Cast<Out>{}, write);

    // Flags of x's own size keep its pack width, whatever the ids' dtype.
    const View<T> flags(reinterpret_cast<T*>(args.scratch.data()), {shape.length}, x.device());
    const BoundaryRead boundaries{WideningRead<int32_t, int64_t>(args.segment_ids),
                                  args.exclusive == args.reverse ? -1 : 1};
    execute_operations<kFusion>(stream, boundaries, Cast<T>{}, PerThreadWrite{flags});
    const int64_t rest = args.scratch.extent().elements() - static_cast<int64_t>(shape.flag_bytes());
    // Inside Segmented, the pattern would not see that the Operation needs more range.
    using Wider = Carried<Op>;
    const typename Wider::Joining joined;
    run_scan_steps<kFusion, kAxis>(
        stream, Scratch(args.scratch.data() + shape.flag_bytes(), {rest}, x.device()), read, down,
        typename Wider::In{}, flag_read<kAxis>(flags, read.view.extent()),
        PairWithFlag<Joined<Op>>{joined.identity(), args.exclusive},
        Scan{Segmented<typename Wider::Joining>{joined}, args.exclusive, args.reverse}, WithoutFlag{},
        typename Wider::Out{}, up, Cast<Out>{}, write);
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
