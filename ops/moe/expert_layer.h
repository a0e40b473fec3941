#pragma once

#include <lanefuse/core/execution_model/gemm/execute_grouped_gemm.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>
#include <lanefuse/ops/moe/combine_experts.h>
#include <lanefuse/ops/moe/expert_scratch.h>
#include <lanefuse/ops/moe/fused_experts.h>
#include <lanefuse/ops/moe/half_range.h>
#include <lanefuse/ops/moe/local_experts.h>

// The steps of a layer of experts: group the pairs, multiply twice, and combine each token's rows.

namespace lanefuse::detail {

/// Notes a pair's row, and that row's token. The tokens themselves stay where they are.
struct PairWrite {
  RowOfPairWrite row_of_pair;
  View<int32_t> token_of_row;

  [[nodiscard]] LF_FN Extent extent() const { return row_of_pair.extent(); }
  LF_FN void exec(Position pair, int32_t row) const {
    row_of_pair.exec(pair, row);
    if (row >= 0) token_of_row[{row}] = static_cast<int32_t>(pair.y);
  }
};

struct GroupWrite {
  View<int32_t> sizes;
  View<int32_t> offsets;

  [[nodiscard]] LF_FN Extent extent() const { return sizes.extent(); }
  LF_FN void exec(Position expert, Group group) const {
    sizes[expert] = group.size;
    offsets[expert] = group.start;
  }
};

/// The product alone, rounded to Out.
template <TF kFusion, class Out, class T>
void project(auto stream, const GroupedGemm<T>& gemm, const AnyView& out) {
  execute_grouped_gemm<kFusion>(stream, gemm, Cast<Out>{}, write_as<Out>(out));
}

/// `gating` takes a (gate, up) pair.
template <TF kFusion, class T>
void run_experts(const char* op, auto stream, const FusedExpertsArgs& args, const auto& gating) {
  const int64_t local = args.w_down.shape()[0];
  const LocalExpertRead experts(op, args.topk_ids, args.expert_map,
                                args.expert_map.is_given() ? args.expert_map.shape()[0] : local, local);
  ScratchParts parts(args.scratch);
  const ExpertScratch own = take_expert_scratch(parts, args.topk_ids.extent().elements(), args.w_down);
  const GroupWrite groups{own.sizes.as<int32_t>(), own.offsets.as<int32_t>()};
  const PairWrite pairs{{experts, by_token(own.row_of_pair.as<int32_t>(), args.topk_ids.shape())},
                        own.token_of_row.as<int32_t>()};

  const GroupedGemm<T> gate_up{args.hidden.as<T>(), args.w_gate_up.as<T>(), groups.sizes, groups.offsets,
                               pairs.token_of_row};
  const GroupedGemm<T> down{own.activated.as<T>(), args.w_down.as<T>(), groups.sizes, groups.offsets};
  const MoeUnpermuteArgs combination{
      own.results,       own.row_of_pair, args.topk_weights, args.out, args.routed_scaling_factor,
      args.shared_output};

  execute_partition(stream, own.partition, experts, pairs, groups);
  if constexpr (!std::same_as<T, fp16>) {
    execute_grouped_gemm<kFusion>(stream, gate_up, gating, Cast<T>{}, write_as<T>(own.activated));
    project<kFusion, T>(stream, down, own.results);
    moe_unpermute(stream, combination);
  } else {
    const auto of_last_expert = [&](const View<int32_t>& all) {
      return PerRow{PerThreadRead{all.slice(0, local - 1, local)}};
    };
    execute_grouped_gemm<kFusion>(stream, gate_up, gating, Cast<float>{}, write_as<float>(own.unrounded));
    execute_rows<kFusion>(stream, RoundWithScale{}, read_as<float>(own.unrounded),
                          of_last_expert(groups.offsets), of_last_expert(groups.sizes),
                          write_as<T>(own.activated), PerRow{write_as<float>(own.scales)});
    project<kFusion, float>(stream, down, own.results);
    const float* const scales = own.activated.extent().width > 0 ? own.scales.as<float>().data() : nullptr;
    combine_experts<kFusion, float, T>(
        stream, combination, ScaledWeightRead{args.topk_weights.as<float>(), pairs.row_of_pair.rows, scales});
  }
}

}  // namespace lanefuse::detail
