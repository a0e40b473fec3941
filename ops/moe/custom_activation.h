#pragma once

#include <lanefuse/ops/moe/experts_kernel.h>

// fused_experts and fused_moe with a user's Operation, for kernel files.

namespace lanefuse {
namespace detail {

/// `ungated` is the activation of one value, or Unchanged if there is none.
template <class Stream, class Gating, class Ungated>
void run_with_gating(Stream stream, const auto& args, const Gating& gating, const Ungated& ungated) {
  const auto multiply = [&](const Projection& p, bool is_first) {
    // A portable build keeps the CPU's prebuilt kernels in modules, out of this file's reach.
    if constexpr (std::same_as<Stream, CudaStream>) {
      if (!is_first) return project(stream, p, LinearActivation::kNone);
    }
    const WithBiases<Gating> pairs{gating, p.limit.value_or(kInfinity)};
    const Choice singles(is_first ? 1 : 0, Unchanged{}, ungated);
    Signature<FusedExpertsArgs>::Types::dispatch(p.rows.dtype(), [&]<class T>(T) {
      if (p.gated) return project_gated<Weights::kPlain, T>(stream, p, pairs);
      if constexpr (std::same_as<Stream, CpuStream> || !std::same_as<Ungated, Unchanged>)
        project_ungated<Weights::kPlain, T>(stream, p, singles);
    });
  };
  run<TF::ENABLED>(stream, args, nullptr, multiply);
}

template <class Args, class Activation>
void run_with_activation(AnyStream auto stream, const Args& args, const Activation& activation) {
  if (args.w_gate_up.quantized() || args.w_down.quantized())
    refuse(name_of(args),
           "w_gate_up and w_down must be plain with your own activation, but one is quantised; "
           "execute_grouped_gemm takes both");
  if constexpr (kTakesPairs<Activation>) {
    if (!args.gated) refuse(name_of(args), "an activation of two values needs a gate, but gated is false");
    run_with_gating(stream, args, activation, Unchanged{});
  } else if constexpr (check_compute<Activation, float>()) {
    run_with_gating(stream, args, Gated<Activation>{activation}, chain(activation, Cast<float>{}));
  }
}

}  // namespace detail

/// `activation` takes the place of args.activation. An Operation of one value is applied to the gate, and its
/// result multiplied by up, if there is a gate. One of two values is given both, and does all of that itself.
template <class Activation>
void fused_experts(AnyStream auto stream, const FusedExpertsArgs& args, const Activation& activation) {
  detail::run_with_activation(stream, args, activation);
}

template <class Activation>
void fused_moe(AnyStream auto stream, const FusedMoeArgs& args, const Activation& activation) {
  detail::run_with_activation(stream, args, activation);
}

}  // namespace lanefuse
