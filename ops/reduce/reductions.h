#pragma once

#include <lanefuse/core/execution_model/reduce/ranking.h>
#include <lanefuse/core/math/associative.h>
#include <lanefuse/core/math/logarithms.h>
#include <lanefuse/core/math/split_sum.h>

// The Operations of the op reduce.

namespace lanefuse::detail {

/// Halves are scaled down exactly, and then up to kScale of them can't overflow.
struct ScaledSumOver : Sum<float> {
  static constexpr int kScale = 1 << 16;
  float divisor;

  [[nodiscard]] static LF_FN auto enter(auto x) { return x * (1.0F / kScale); }
  [[nodiscard]] LF_FN auto finish(auto sum) const { return sum / (divisor / kScale); }
};

/// Only its result can overflow.
struct SplitSumOver : SplitSum {
  float divisor;

  [[nodiscard]] LF_FN auto finish(auto sums) const { return FromSplit{}.exec(sums / divisor); }
};

/// The minimum is the maximum with a sign of -1. A zero comes out as +0.
struct SignedMax : EitherZero<Max<float>> {
  float sign;

  [[nodiscard]] LF_FN auto enter(auto x) const { return x * sign; }
  [[nodiscard]] LF_FN auto finish(auto top) const { return top * sign + 0.0F; }
};

/// Of (rank, index).
struct FirstBest {
  [[nodiscard]] static LF_FN Pixel<int32_t, 2> identity() { return {+Rank::kBelowAll, 0}; }

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(Pixel<V, 2> a, Pixel<V, 2> b) const {
    return lanefuse::select(b[0] > a[0], b, a);
  }
  [[nodiscard]] static LF_FN auto enter(auto x, auto index) { return Pixel{Rank{}.exec(x), index}; }

  template <class V>
  [[nodiscard]] static LF_FN auto finish(Pixel<V, 2> best) {
    return lanefuse::cast<int64_t>(best[1]);
  }
};

/// Of (top, the sum of exp(x - top)).
struct LogSumExp {
  [[nodiscard]] static LF_FN Pixel<float, 2> identity() { return {-kInfinity, 0.0F}; }

  template <class V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(Pixel<V, 2> a, Pixel<V, 2> b) const {
    const auto b_leads = b[0] > a[0];
    const V decay = lanefuse::exp_neg_abs(lanefuse::select(a[0] == b[0], 0.0F, a[0] - b[0]));
    return {lanefuse::select(b_leads, b[0], a[0]), lanefuse::fma(lanefuse::select(b_leads, a[1], b[1]), decay,
                                                                 lanefuse::select(b_leads, b[1], a[1]))};
  }

  template <class V>
  [[nodiscard]] static LF_FN Pixel<V, 2> enter(V x) {
    return {x, V(1.0F)};
  }

  template <class V>
  [[nodiscard]] static LF_FN V finish(Pixel<V, 2> total) {
    return total[0] + lanefuse::log(total[1]);
  }
};

}  // namespace lanefuse::detail
