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
