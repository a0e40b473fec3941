#pragma once

#include <lanefuse/core/data/scratch_parts.h>
#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/scan/execute_scan.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/memory/fill.h>
#include <lanefuse/ops/scan/cumprod.h>
#include <lanefuse/ops/scan/cumprod_backward.h>
#include <lanefuse/ops/scan/segments.h>

// A factor's gradient is the product of those before it, times what comes back from after it. That is a
// linear recurrence, t = x * t + b, which a scan from the other end solves.

namespace lanefuse::detail {

template <class V>
LF_FN Pixel<V, 2> scaled_sum(Pixel<V, 2> a, Pixel<V, 2> b) {
  const V exponent = lanefuse::select(b[0] == 0.0F || (a[0] != 0.0F && a[1] > b[1]), a[1], b[1]);
  const auto aligned = [&](Pixel<V, 2> term) {
    return FromScaled<float>{}.exec(Pixel<V, 2>{term[0], term[1] - exponent});
  };
  const Pixel<V, 2> sum = ToScaled<float>{}.exec(aligned(a) + aligned(b));
  return {sum[0], sum[1] + exponent};
}

/// A step of the recurrence: its factor and its term, each with the exponent apart. A factor whose exponent
/// is −∞ forgets what came before, even a NaN.
struct ThenStep {
  [[nodiscard]] static LF_FN Pixel<float, 4> identity() { return {1.0F, 0.0F, 0.0F, 0.0F}; }

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 4> exec(Pixel<V, 4> first, Pixel<V, 4> then) const {
    const Pixel<V, 2> own_factor{then[0], then[1]};
    const Pixel<V, 2> own_term{then[2], then[3]};
    const auto factor = ScaledProduct<float>{}.exec(own_factor, Pixel<V, 2>{first[0], first[1]});
    const auto carried = ScaledProduct<float>{}.exec(own_factor, Pixel<V, 2>{first[2], first[3]});
    const auto term = lanefuse::select(then[1] == -kInfinity, own_term, scaled_sum(carried, own_term));
    return {factor[0], factor[1], term[0], term[1]};
  }
};

struct StepOfFactor {
  bool exclusive;

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 4> exec(V x, V gradient, V starts_segment) const {
    const auto factor = ToScaled<float>{}.exec(x);
    const auto own = ToScaled<float>{}.exec(gradient);
    const auto term = exclusive ? own : ScaledProduct<float>{}.exec(factor, own);
    return lanefuse::select(starts_segment == 0.0F, Pixel<V, 4>{factor[0], factor[1], term[0], term[1]},
                            Pixel<V, 4>{V(1.0F), V(-kInfinity), V(0.0F), V(0.0F)});
  }
};

struct GradientOfFactor {
  bool exclusive;

  template <class V>
  [[nodiscard]] LF_FN V exec(Pixel<V, 4> later, V gradient, V earlier) const {
    const Pixel<V, 2> back{later[2], later[3]};
    const auto all = exclusive ? back : scaled_sum(back, ToScaled<float>{}.exec(gradient));
    return FromScaled<float>{}.exec(ScaledProduct<float>{}.exec(ToScaled<float>{}.exec(earlier), all));
  }
};

template <>
struct Definition<CumprodBackwardArgs> {
  static size_t scratch_bytes(const CumprodBackwardArgs& args) {
    ScratchParts parts;
    (void)take(parts, args);
    return parts.used();
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const CumprodBackwardArgs& args) {
    if (args.x.extent().elements() == 0) return;
    ScratchParts scratch(args.scratch);
    const Parts parts = take(scratch, args);
    cumprod(stream, {args.x, args.dx, -1, true, args.reverse, args.segment_ids, parts.scan});
    const PerThreadWrite flags{parts.flags.as<float>()};
    if (args.segment_ids.is_given()) {
      execute_operations<TF::DISABLED>(
          stream, BoundaryRead{read_indices(args.segment_ids), args.reverse ? 1 : -1}, Cast<float>{}, flags);
    } else {
      execute_operations<TF::DISABLED>(stream, ZerosRead{parts.flags.extent()}, flags);
    }
    execute_scan<kFusion>(
        stream, parts.scan, read_as<float>(args.x), read_as<float>(args.dy), PerThreadRead{flags.view},
        StepOfFactor{args.exclusive}, Scan{ThenStep{}, true, !args.reverse}, read_as<float>(args.dy),
        read_as<float>(args.dx), GradientOfFactor{args.exclusive}, write_as<float>(args.dx));
  }

 private:
  struct Parts {
    AnyView flags;
    Scratch scan;
  };

  static Parts take(ScratchParts& parts, const CumprodBackwardArgs& args) {
    const size_t forward =
        args.x.shape().rank() > 0
            ? lanefuse::scratch_bytes(CumprodArgs{.x = args.x, .segment_ids = args.segment_ids})
            : 0;
    return {parts.take(DType::f32, {args.x.extent().width}),
            parts.take(std::max(
                forward, look_back_bytes(ScanAxis::kX, args.x.extent(), sizeof(ThenStep::identity()))))};
  }
};

}  // namespace lanefuse::detail
