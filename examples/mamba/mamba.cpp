#include <lanefuse/kernel.h>

#include "mamba.h"

// In both kernels a row is one channel, through all of time.

namespace mamba {
namespace {

using lf::PerRow;
using lf::PerThreadRead;
using lf::PerThreadWrite;

struct CausalConv {
  static constexpr auto kKind = lf::RowKind::kColumnwise;

  static LF_FN void exec(auto& row, auto x, auto history, auto weight, auto bias, auto places, auto y) {
    const auto place = row.keep(row.load(places));
    const auto earlier = [&](int back) {
      return lf::select(place >= back, row.load(history, -back), 0.0F) * weight[3 - back];
    };
    const auto sum = lf::fma(row.load(x), weight[3], bias[0]) + earlier(1) + earlier(2) + earlier(3);
    row.store(y, lf::apply(lf::Silu{}, std::move(sum)));
  }
};

/// A step is h ← step[0] · h + step[1]. One with a factor of 0 forgets what came before, even NaN.
struct ThenStep {
  [[nodiscard]] static LF_FN lf::Pixel<float, 2> identity() { return {1.0F, 0.0F}; }

  template <class V>
  [[nodiscard]] LF_FN lf::Pixel<V, 2> exec(lf::Pixel<V, 2> first, lf::Pixel<V, 2> then) const {
    return lf::select(then[0] == 0.0F, then,
                      lf::Pixel{then[0] * first[0], lf::fma(then[0], first[1], then[1])});
  }
};

struct Recurrence {
  static constexpr bool kFewKernels = true;
  static constexpr bool kKeepsMany = true;

  template <class Steps, class Floats, class Table, class Y, class Last>
  static LF_FN void exec(auto& row, Steps u, Steps delta, Floats a, Table b, Table c, Floats d,
                         Floats initial, auto sequences, auto places, Y y, Last last) {
    const auto states = static_cast<int32_t>(a.size);
    // Where a sequence starts or ends, its first state's place in `initial` and `last`. Elsewhere, no place.
    const auto marks = [&](int ahead) {
      return lf::select(row.load(places, ahead) == 0, row.load(sequences) * states, INT32_MIN);
    };
    const auto starts = row.keep(marks(0));
    const auto ends = row.keep(marks(1));
    const auto input = row.keep(row.load(u));
    const auto step_size = row.keep(row.load(delta));
    auto total = row.keep(input * d[0]);
    for (int32_t state = 0; state < states; ++state) {
      const auto decay = row.keep(lf::exp(step_size * a[state]));
      const auto h = row.scan(ThenStep{}, lf::apply(lf::Merge{}, lf::select(starts >= 0, 0.0F, decay),
                                                    lf::fma(decay, initial[starts + state],
                                                            step_size * input * row.load(b[state]))));
      row.update(total, lf::fma(lf::apply(lf::Channel<1>{}, h), row.load(c[state]), total));
      row.store_at(last, ends + state, lf::apply(lf::Channel<1>{}, h));
    }
    row.store(y, total);
  }
};

}  // namespace

void causal_conv1d(lf::Stream stream, const Convolution& args) {
  lf::execute_rows(stream, CausalConv{}, PerThreadRead{args.x}, PerRow{PerThreadRead{args.x}},
                   PerRow{PerThreadRead{args.weight}}, PerRow{PerThreadRead{args.bias}},
                   PerThreadRead{args.packing.places}, PerThreadWrite{args.y});
}

void selective_scan(lf::Stream stream, const SelectiveScan& args) {
  lf::execute_rows(
      stream, Recurrence{}, PerThreadRead{args.u}, PerThreadRead{args.delta}, PerRow{PerThreadRead{args.a}},
      lf::Table{PerThreadRead{args.b}}, lf::Table{PerThreadRead{args.c}}, PerRow{PerThreadRead{args.d}},
      PerRow{PerThreadRead{args.initial}}, PerThreadRead{args.packing.sequences},
      PerRow{PerThreadRead{args.packing.places}}, PerThreadWrite{args.y}, PerRow{PerThreadWrite{args.last}});
}

}  // namespace mamba
