#pragma once

#include <lanefuse/core/math/functions.h>

// Each has the meaning of PyTorch's function of that name. All but Relu give floats.

namespace lanefuse {
namespace detail {

/// P(Z > size) over exp(-size^2 / 2), for sizes up to 16.
LF_FN auto gaussian_tail_fit(auto size) {
  const auto t = lanefuse::apply(ModerateReciprocal{}, lanefuse::fma(size, 0.25F, 1.0F));
  return polynomial(t, 0.0251737554F, -0.150107846F, 0.290469021F, -0.199219286F, 0.197142527F, 0.0349362604F,
                    0.103219725F, 0.0985929444F, 0.099792853F) *
         t;
}

inline constexpr float kGeluLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
inline constexpr float kGeluCubic = 0.044715F * kGeluLinear;

}  // namespace detail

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
    // relu(x) - |x| P(Z > |x|), since 1 + erf would cancel where x is negative.
    const auto size = lanefuse::min(lanefuse::abs(lanefuse::cast<float>(x)), 16.0F);
    return lanefuse::select(x < 0.0F, 0.0F, x) -
           lanefuse::exp_neg_abs(size * 0.5F * size) * (detail::gaussian_tail_fit(size) * size);
  }
};

/// (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and loses nothing where u is negative.
struct GeluTanh {
  [[nodiscard]] LF_FN auto exec(auto x) const {
    return x * lanefuse::sigmoid(x * lanefuse::fma(lanefuse::cast<float>(x) * x, +detail::kGeluCubic,
                                                   +detail::kGeluLinear));
  }
};

}  // namespace lanefuse
