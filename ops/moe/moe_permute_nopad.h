#pragma once

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/op_object.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse {

/// Copies each token's row once for each of its K experts, grouped by local expert and otherwise in order.
/// An id of -1, or of an expert held elsewhere, is skipped. Any other id out of range throws on the CPU. On
/// the GPU it gets an fwd_idx of -2, of which moe_unpermute makes NaN. L is the length of true_sizes:
/// num_experts, unless there is an expert_map.
struct MoePermuteNopadArgs {
  ConstAnyView hidden{};    ///< f32, f16 or bf16, of shape [T, H]
  ConstAnyView topk_ids{};  ///< i32 or i64 [T, K]
  int num_experts = 0;
  AnyView perm_h{};                     ///< [T * K, H] in hidden's dtype; unused last rows become zero
  AnyView true_offsets{};               ///< i32 [L]: where each expert's rows start
  AnyView true_sizes{};                 ///< i32 [L], with L up to 1024: how many it has
  AnyView expert_first_token_offset{};  ///< i64 [L + 1]: the starts, then the total
  AnyView fwd_idx{};                    ///< i32 [T * K]: each pair's row, or -1
  ConstAnyView expert_map{};            ///< optional i32 [num_experts]: each expert's local id, or -1
  Scratch scratch{};                    ///< scratch_bytes(args), which is 0 for up to 512 pairs
};

void moe_permute_nopad(CpuStream stream, const MoePermuteNopadArgs& args);
void moe_permute_nopad(CudaStream stream, const MoePermuteNopadArgs& args);

inline size_t scratch_bytes(const MoePermuteNopadArgs& args) {
  return partition_scratch_bytes(args.topk_ids.extent().elements(),
                                 std::clamp(args.num_experts, 0, detail::kMaxGroups));
}

struct MoePermuteNopadConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> top_k{};
  Commitment<int64_t> hidden_size{};
  Commitment<DType> dtype{};
  int num_experts = 0;
};

class MoePermuteNopadFwdOp : public detail::OpObject<MoePermuteNopadConfig> {
 public:
  using OpObject::OpObject;

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& topk_ids) const {
    return lanefuse::scratch_bytes(
        MoePermuteNopadArgs{.topk_ids = topk_ids, .num_experts = config().num_experts});
  }

  void forward(AnyStream auto stream, const ConstAnyView& hidden, const ConstAnyView& topk_ids,
               const AnyView& perm_h, const AnyView& true_offsets, const AnyView& true_sizes,
               const AnyView& expert_first_token_offset, const AnyView& fwd_idx, const Scratch& scratch = {},
               const ConstAnyView& expert_map = {}) const {
    const detail::Inferred from_hidden{"MoePermuteNopadFwdOp", "hidden", hidden};
    from_hidden.expect("num_tokens", config().num_tokens, hidden.extent().rows());
    from_hidden.expect("hidden_size", config().hidden_size, hidden.extent().width);
    from_hidden.expect("dtype", config().dtype, hidden.dtype());
    detail::Inferred{from_hidden.op, "topk_ids", topk_ids}.expect("top_k", config().top_k,
                                                                  topk_ids.extent().width);
    call(stream, MoePermuteNopadArgs{hidden, topk_ids, config().num_experts, perm_h, true_offsets, true_sizes,
                                     expert_first_token_offset, fwd_idx, expert_map, scratch});
  }
};

}  // namespace lanefuse
