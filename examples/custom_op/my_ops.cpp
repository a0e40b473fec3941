#include <lanefuse/kernel.h>

#include "my_ops.h"

// This file is compiled once for each backend; lf::Stream is that backend's stream.

struct LeakyRelu {
  float slope;

  template <class V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return lf::select(x > 0.0F, x, x * slope);
  }
};

void leaky_relu(lf::Stream stream, lf::View<const float> x, float slope, lf::View<lf::bf16> y) {
  lf::execute_operations(stream, lf::PerThreadRead{x}, LeakyRelu{slope}, lf::Cast<lf::bf16>{},
                         lf::PerThreadWrite{y});
}

struct Softmax {
  float temperature;

  LF_FN void exec(auto& row, auto x, auto y) const {
    const auto logits = row.keep(row.load(x));
    const auto scores = row.keep(lf::exp((logits - row.max(logits)) * (1.0F / temperature)));
    row.store(y, scores * (1.0F / row.sum(scores)));
  }
};

void softmax(lf::Stream stream, lf::View<const lf::bf16> x, float temperature, lf::View<lf::bf16> y) {
  lf::execute_rows(stream, Softmax{temperature}, lf::PerThreadRead{x}, lf::PerThreadWrite{y});
}

/// A pair (a, b) stands for the step h -> a * h + b. Doing one step and then another is associative. With
/// |a| <= 1, no product of steps overflows.
struct ThenStep {
  [[nodiscard]] static LF_FN Step identity() { return {1.0F, 0.0F}; }

  template <class V>
  [[nodiscard]] LF_FN lf::Pixel<V, 2> exec(lf::Pixel<V, 2> first, lf::Pixel<V, 2> then) const {
    return {then[0] * first[0], lf::fma(then[0], first[1], then[1])};
  }
};

struct MakeStep {
  [[nodiscard]] static LF_FN auto exec(auto a, auto b) { return lf::Pixel{a, b}; }
};

struct FromZero {
  template <class V>
  [[nodiscard]] LF_FN V exec(lf::Pixel<V, 2> steps) const {
    return steps[1];
  }
};

/// @scratch lf::column_scan_scratch_bytes<Step>(a.extent())
void recur(lf::Stream stream, lf::Scratch scratch, lf::View<const float> a, lf::View<const float> b,
           lf::View<float> h) {
  lf::execute_column_scan(stream, scratch, lf::PerThreadRead{a}, lf::PerThreadRead{b}, MakeStep{},
                          lf::Scan{ThenStep{}}, FromZero{}, lf::PerThreadWrite{h});
}
