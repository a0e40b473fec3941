// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/options.h>

namespace lanefuse {

/// out[t] = routed_scaling_factor · Σₖ weights[t, k] · rows[fwd_idx[t · top_k + k]] + shared_output[t]. The
/// sum goes in ascending k. An index of −1 is not read and adds nothing. Any other index out of range throws
/// on the CPU, and makes its token NaN on the GPU.
struct MoeUnpermuteArgs {
  /// [rows, hidden size], in f32, f16 or bf16
  ConstAnyView rows{};
  /// [tokens · top_k], in i32
  ConstAnyView fwd_idx{};
  /// [tokens, top_k], in f32
  ConstAnyView weights{};
  /// [tokens, hidden size], in rows's dtype; it may be exactly shared_output
  AnyView out{};
  float routed_scaling_factor = 1.0F;
  /// optional [tokens, hidden size], in rows's dtype; added unscaled
  ConstAnyView shared_output{};
};

void moe_unpermute(CpuStream stream, const MoeUnpermuteArgs& args);
void moe_unpermute(CudaStream stream, const MoeUnpermuteArgs& args);

class MoeUnpermuteFwdOp : public detail::OpObject<MoeUnpermuteArgs, MoeUnpermuteConfig> {
 public:
  explicit MoeUnpermuteFwdOp(const Config& config = {})
      : OpObject(config, {{config.num_tokens, config.top_k, config.hidden_size}}) {}

  void forward(
      AnyStream auto stream, const ConstAnyView& rows, const ConstAnyView& fwd_idx,
      const ConstAnyView& weights, const AnyView& out, const ConstAnyView& shared_output = {}
  ) const {
    call(stream, {rows, fwd_idx, weights, out, config().routed_scaling_factor, shared_output});
  }
};

template <>
struct detail::Signature<MoeUnpermuteArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.rows, args.weights, args.shared_output, args.fwd_idx, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.routed_scaling_factor);
  }
  static void call(auto stream, const MoeUnpermuteArgs& args) { moe_unpermute(stream, args); }
};

}  // namespace lanefuse
