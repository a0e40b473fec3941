#pragma once

#include <lanefuse/core/math/operators.h>

namespace lanefuse::detail {

/// activation(gate) * up
template <class Activation>
struct Gated {
  Activation activation;

  [[nodiscard]] LF_FN auto exec(auto gate, auto up) const { return lanefuse::apply(activation, gate) * up; }
};

}  // namespace lanefuse::detail
