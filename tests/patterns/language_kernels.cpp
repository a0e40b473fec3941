#include <lanefuse/kernel.h>

#include "language_kernels.h"

namespace {

using lf::PerRow;
using lf::PerThreadRead;
using lf::PerThreadWrite;

/// A made-up result of any reduction would divide by zero, loop for ever or read far out of bounds.
struct SteeredByReductions {
  const float* dense;

  LF_FN void exec(auto& row, auto x, auto y, auto facts) const {
    const auto values = row.keep(row.load(x));
    const int64_t spacing = row.length() / row.sum(values > 0.0F);
    row.store_at(facts, 0, static_cast<float>(spacing));
    float factor = 1.0F;
    int halvings = 0;
    for (; lf::abs(row.max(values * factor)) >= 1.0F; ++halvings) factor *= 0.5F;
    row.store_at(facts, 1, static_cast<float>(halvings));
    const float best = dense[row.index() * row.length() + row.arg_max(values).index];
    row.store(y, row.sum_terms(2, [&](int64_t /*term*/) { return values * (factor / 2.0F); }));
    row.store_at(facts, 2, row.min(lf::abs(values - best)) + best);
    row.store_at(facts, 3, row.mean(lf::cast<int32_t>(values)));
  }
};

/// The lambda is long and called often, so nvcc would not inline it by itself.
struct SteeredInALambda {
  const float* dense;

  LF_FN void exec(auto& row, auto x, auto total) const {
    const auto values = row.keep(row.load(x));
    const auto likeliest = [&](float factor) {
      const float top = row.max(values * factor);
      const float sum = row.sum(lf::exp(values * factor - top));
      const float mean = row.mean(lf::sigmoid(values / sum));
      return dense[row.arg_max(lf::exp(values * (factor * mean))).index];
    };
    row.store_at(total, 0,
                 likeliest(1) + likeliest(2) + likeliest(3) + likeliest(-1) + likeliest(-2) + likeliest(-3));
  }
};

struct ScaleRows {
  static constexpr auto kKind = lf::RowKind::kColumnwise;

  LF_FN void exec(auto& row, auto x, auto scales, auto y, auto sizes) const {
    row.store(y, row.load(x) * scales[0]);
    row.store_at(sizes, 0, static_cast<int32_t>(scales.size));
  }
};

struct Plain {
  lf::View<const float> view;

  [[nodiscard]] LF_FN float exec(lf::Position at) const { return view[at]; }
  [[nodiscard]] LF_FN const lf::View<const float>& contiguous_data() const { return view; }
};

struct Forwarding {
  Plain plain;

  [[nodiscard]] LF_FN lf::Extent extent() const { return plain.view.extent(); }
  [[nodiscard]] LF_FN float exec(lf::Position at) const { return plain.exec(at); }
  [[nodiscard]] LF_FN lf::ForwardedAccess<Plain> forwarded_access(lf::Position at) const {
    return {&plain, at};
  }
};

struct PlainWrite {
  lf::View<float> view;

  LF_FN void exec(lf::Position at, float value) const { view[at] = value; }
  [[nodiscard]] LF_FN const lf::View<float>& contiguous_data() const { return view; }
};

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is what is tested.
template <class Base>
struct Doubled : Base {
  [[nodiscard]] LF_FN float exec(lf::Position at) const { return 2.0F * Base::exec(at); }
};

struct IncrementedWrite : PlainWrite {
  LF_FN void exec(lf::Position at, float value) const { view[at] = value + 1.0F; }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

template <class Base>
struct Renamed : Base {};

template <class Base>
constexpr bool kOnlyAnExecLosesTheHook =
    lf::ThreadFusionCapable<Base> && lf::ThreadFusionCapable<Renamed<Base>> &&
    !lf::ThreadFusionCapable<Doubled<Base>> && !lf::ThreadFusionCapable<Renamed<Doubled<Base>>>;

static_assert(kOnlyAnExecLosesTheHook<Plain> && kOnlyAnExecLosesTheHook<Forwarding>);

// Their then() would drop what a derived class adds.
template <class... Reads>
constexpr bool kAreFinal = (std::is_final_v<Reads> && ...);
using Floats = PerThreadRead<float>;
static_assert(kAreFinal<Floats, lf::TensorRead<float>, lf::TensorPack<FloatPair>, lf::BatchRead<Floats, 2>,
                        lf::CircularBatchRead<Floats>, lf::CircularTensorRead<float>, lf::RepeatRead<Floats>,
                        lf::UnpackRead<4>, lf::Fp8TokenDequantRead, decltype(Floats{}.then(lf::Relu{})),
                        decltype(lf::Crop{}.over(Floats{})), decltype(lf::Resize{2, 2}.over(Floats{}))>);

struct MultiplyRow {
  LF_FN void exec(auto& row, auto x, auto whole) const {
    row.store_at(whole, 0, row.reduce(lf::Product<FloatPair>{}, row.load(x)));
  }
};

struct AddCounters {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN Counters identity() { return {}; }
  [[nodiscard]] static LF_FN Counters exec(Counters a, Counters b) {
    for (size_t i = 0; i < a.size(); ++i) a[i] += b[i];
    return a;
  }
};

}  // namespace

template <class Stream>
void Language<Stream>::steered_by_reductions(Stream stream, In<float> x, const float* dense, Out<float> y,
                                             Out<float> facts) {
  lf::execute_rows(stream, SteeredByReductions{dense}, PerThreadRead{x}, PerThreadWrite{y},
                   PerRow{PerThreadWrite{facts}});
}

template <class Stream>
void Language<Stream>::steered_in_a_lambda(Stream stream, In<float> x, const float* dense, Out<float> total) {
  lf::execute_rows<lf::TF::DISABLED>(stream, SteeredInALambda{dense}, PerThreadRead{x},
                                     PerRow{PerThreadWrite{total}});
}

template <class Stream>
void Language<Stream>::scale_rows(Stream stream, In<float> x, In<float> scales, Out<float> y,
                                  Out<int32_t> sizes) {
  lf::execute_rows(stream, ScaleRows{}, PerThreadRead{x}, PerRow{PerThreadRead{scales}}, PerThreadWrite{y},
                   PerRow{PerThreadWrite{sizes}});
}

template <class Stream>
void Language<Stream>::scale_rows_by_chain(Stream stream, In<float> x, In<float> scales, Out<float> y,
                                           Out<int32_t> sizes) {
  lf::execute_rows(stream, ScaleRows{}, PerThreadRead{x}, PerRow{PerThreadRead{scales}.then(lf::Relu{})},
                   PerThreadWrite{y}, PerRow{PerThreadWrite{sizes}});
}

template <class Stream>
void Language<Stream>::through_derived(Stream stream, lf::TF fusion, In<float> x, Out<float> y) {
  execute(stream, fusion, Doubled<Plain>{{x}}, IncrementedWrite{{y}});
}

template <class Stream>
void Language<Stream>::products(Stream stream, lf::Scratch scratch, In<FloatPair> x, Out<FloatPair> running,
                                Out<FloatPair> whole) {
  lf::execute_scan(stream, scratch, PerThreadRead{x}, lf::Scan{lf::Product<FloatPair>{}},
                   PerThreadWrite{running});
  lf::execute_rows<lf::TF::DISABLED>(stream, MultiplyRow{}, PerThreadRead{x}, PerRow{PerThreadWrite{whole}});
}

template <class Stream>
void Language<Stream>::running_counters(Stream stream, lf::Scratch scratch, In<Counters> x,
                                        Out<Counters> sums) {
  lf::execute_scan(stream, scratch, PerThreadRead{x}, lf::Scan{AddCounters{}}, PerThreadWrite{sums});
}

template struct Language<lf::Stream>;
