#pragma once

#include <lanefuse/ops/moe/experts_kernel.h>

// fused_experts and fused_moe with a user's Operation, for kernel files.

namespace lanefuse {
namespace detail {

template <class Args, class Activation>
void run_with_activation(AnyStream auto stream, const Args& args, const Activation& activation) {
  if constexpr (kTakesPairs<Activation>) {
    run<TF::ENABLED>(stream, args, nullptr, activation);
  } else if constexpr (check_compute<Activation, float>()) {
    run_with_activation(stream, args, Gated<Activation>{activation});
  }
}

}  // namespace detail

/// `activation` takes the place of args.activation. An Operation of one value is applied to the gate, and its
/// result multiplied by up. One of two values is given both, and does all of that itself.
template <class Activation>
void fused_experts(AnyStream auto stream, const FusedExpertsArgs& args, const Activation& activation) {
  detail::run_with_activation(stream, args, activation);
}

template <class Activation>
void fused_moe(AnyStream auto stream, const FusedMoeArgs& args, const Activation& activation) {
  detail::run_with_activation(stream, args, activation);
}

}  // namespace lanefuse
