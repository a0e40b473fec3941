#include <lanefuse/gemm_kernel.h>

#include "layers.h"

namespace {

/// It takes one value, so it is given the gate, and its result is multiplied by up.
struct SquaredRelu {
  [[nodiscard]] LF_FN auto exec(auto gate) const { return lf::max(gate, 0.0F) * gate; }
};

/// It takes two, so it is given both.
struct ClampedSwiglu {
  float limit;

  [[nodiscard]] LF_FN auto exec(auto gate, auto up) const {
    return lf::Silu{}.exec(lf::min(gate, limit)) * lf::max(lf::min(up, limit), -limit);
  }
};

}  // namespace

void squared_relu_moe(lf::Stream stream, const lf::FusedMoeArgs& args) {
  lf::fused_moe(stream, args, SquaredRelu{});
}

void clamped_swiglu_moe(lf::Stream stream, const lf::FusedMoeArgs& args, float limit) {
  lf::fused_moe(stream, args, ClampedSwiglu{limit});
}
