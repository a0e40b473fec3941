#pragma once

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse {

/// Copies each token's row once for each of its K experts, grouped by local expert and otherwise in order.
/// An id of -1, or of an expert held elsewhere, is skipped. Any other id out of range throws on the CPU and
/// is skipped on the GPU. L is the length of true_sizes: num_experts, unless there is an expert_map.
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
                                 std::clamp(args.num_experts, 0, kMaxGroups));
}

}  // namespace lanefuse
