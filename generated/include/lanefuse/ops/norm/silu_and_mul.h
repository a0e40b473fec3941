// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/options.h>

namespace lanefuse {

/// silu(x[..., :N]) · x[..., N:], or silu(x) · up. Large inputs of either sign stay finite.
struct SiluAndMulArgs {
  /// [..., 2 · N], in f32, f16 or bf16; with up, it is the gate alone: [..., N]
  ConstAnyView x{};
  /// [..., N], in x's dtype
  AnyView out{};
  /// optional [..., N], in x's dtype
  ConstAnyView up{};
};

void silu_and_mul(CpuStream stream, const SiluAndMulArgs& args);
void silu_and_mul(CudaStream stream, const SiluAndMulArgs& args);

template <>
struct detail::Signature<SiluAndMulArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.up, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie();
  }
  static void call(auto stream, const SiluAndMulArgs& args) { silu_and_mul(stream, args); }
};

}  // namespace lanefuse
