// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/moe/options.h>

namespace lanefuse {

/// Each token's row once for each of its experts, grouped by local expert and otherwise in order. An id of
/// −1, or of an expert held elsewhere, is skipped. Any other id out of range throws on the CPU. On the GPU
/// its fwd_idx is −2, of which moe_unpermute makes NaN.
struct MoePermuteNopadArgs {
  /// [tokens, hidden size], in f32, f16 or bf16
  ConstAnyView hidden{};
  /// [tokens, top_k], in i32 or i64
  ConstAnyView topk_ids{};
  /// 1 or more; without an expert_map, all are local; up to 1024 may be
  int num_experts{};
  /// [tokens · top_k, hidden size], in hidden's dtype; unused last rows are zero
  AnyView perm_h{};
  /// [local experts], in i32; where each expert's rows start
  AnyView true_offsets{};
  /// [local experts], in i32; how many rows each expert has
  AnyView true_sizes{};
  /// [local experts + 1], in i64; the starts, and then the total
  AnyView expert_first_token_offset{};
  /// [tokens · top_k], in i32; the row of pair t · top_k + k, or −1 if it was skipped
  AnyView fwd_idx{};
  /// optional [experts], in i32; each expert's local id, or −1
  ConstAnyView expert_map{};
  /// scratch_bytes(args) bytes; which is 0 for up to 512 pairs
  Scratch scratch{};
};

void moe_permute_nopad(CpuStream stream, const MoePermuteNopadArgs& args);
void moe_permute_nopad(CudaStream stream, const MoePermuteNopadArgs& args);
size_t scratch_bytes(const MoePermuteNopadArgs& args);

class MoePermuteNopadFwdOp : public detail::OpObject<MoePermuteNopadArgs, MoePermuteNopadConfig> {
 public:
  explicit MoePermuteNopadFwdOp(const Config& config = {})
      : OpObject(config, {{config.num_tokens, config.top_k, config.hidden_size}}) {}

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& topk_ids) const {
    return lanefuse::scratch_bytes(MoePermuteNopadArgs{
        .topk_ids = topk_ids, .num_experts = config().num_experts
    });
  }

  void forward(
      AnyStream auto stream, const ConstAnyView& hidden, const ConstAnyView& topk_ids, const AnyView& perm_h,
      const AnyView& true_offsets, const AnyView& true_sizes, const AnyView& expert_first_token_offset,
      const AnyView& fwd_idx, const Scratch& scratch = {}, const ConstAnyView& expert_map = {}
  ) const {
    call(stream, {
        hidden, topk_ids, config().num_experts, perm_h, true_offsets, true_sizes, expert_first_token_offset,
        fwd_idx, expert_map, scratch
    });
  }
};

template <>
struct detail::Signature<MoePermuteNopadArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.hidden, args.topk_ids, args.expert_map, args.perm_h, args.true_offsets, args.true_sizes,
        args.expert_first_token_offset, args.fwd_idx
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.num_experts);
  }
  static void call(auto stream, const MoePermuteNopadArgs& args) { moe_permute_nopad(stream, args); }
};

}  // namespace lanefuse
