#pragma once

#include <lanefuse/core/math/functions.h>

// Each has the meaning of PyTorch's function of that name. All but Relu give floats.

namespace lanefuse {

struct Relu {
  template <class V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return lanefuse::max(x, 0);
  }
};

struct LeakyRelu {
  float slope = 0.01F;

  [[nodiscard]] LF_FN auto exec(auto x) const { return lanefuse::select(x > 0.0F, x, x * slope); }
};

struct Sigmoid {
  [[nodiscard]] static LF_FN auto exec(auto x) { return lanefuse::sigmoid(lanefuse::cast<float>(x)); }
};

struct Tanh {
  [[nodiscard]] static LF_FN auto exec(auto x) { return lanefuse::tanh(lanefuse::cast<float>(x)); }
};

struct Silu {
  [[nodiscard]] LF_FN auto exec(auto x) const { return x * Sigmoid::exec(x); }
};

struct Gelu {
  [[nodiscard]] LF_FN auto exec(auto x) const {
    return x * lanefuse::fma(lanefuse::erf(x * (std::numbers::sqrt2_v<float> / 2)), 0.5F, 0.5F);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and loses nothing where u is negative.
struct GeluTanh {
  [[nodiscard]] LF_FN auto exec(auto x) const {
    constexpr float kScale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    return x * lanefuse::sigmoid(x * lanefuse::fma(lanefuse::cast<float>(x) * x, 0.044715F * kScale, kScale));
  }
};

}  // namespace lanefuse
