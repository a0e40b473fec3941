// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/moe/options.h>

namespace lanefuse {

/// The gradients of moe_unpermute's rows and weights. A row that several pairs use adds their gradients in
/// the order of `pairs`, and one that none uses gets zeros. An index out of range throws on the CPU. It makes
/// what it affects NaN on the GPU, as does a pair that is listed under another row than its own on both. The
/// gradient of moe_permute_nopad is moe_unpermute, with weights of 1.
struct MoeUnpermuteBackwardArgs {
  /// [rows, hidden size], in f32, f16 or bf16
  ConstAnyView rows{};
  /// [tokens, hidden size], in rows's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// [tokens · top_k], in i32
  ConstAnyView fwd_idx{};
  /// [tokens, top_k], in f32
  ConstAnyView weights{};
  /// [tokens · top_k], in i64; the order that sorts fwd_idx
  ConstAnyView pairs{};
  /// [rows + 1], in i64; where each row's pairs start in that order
  ConstAnyView starts{};
  /// [rows, hidden size], in rows's dtype
  AnyView drows{};
  /// [tokens, top_k], in f32
  AnyView dweights{};
  float routed_scaling_factor = 1.0F;
};

void moe_unpermute_backward(CpuStream stream, const MoeUnpermuteBackwardArgs& args);
void moe_unpermute_backward(CudaStream stream, const MoeUnpermuteBackwardArgs& args);

template <>
struct detail::Signature<MoeUnpermuteBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.rows, args.dy, args.weights, args.starts, args.fwd_idx, args.pairs, args.drows, args.dweights
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.routed_scaling_factor);
  }
  static void call(auto stream, const MoeUnpermuteBackwardArgs& args) { moe_unpermute_backward(stream, args); }
};

}  // namespace lanefuse
