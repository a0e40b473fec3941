#pragma once

#include <lanefuse/core/execution_model/partition/execute_partition.h>
#include <lanefuse/ops/linear/projection.h>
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

/// Inlined, a step's operands would stay on the stack beneath the products, which need most of a small one.
[[gnu::noinline]] void in_own_frame(const auto& step) { step(); }

/// `multiply(projection, is_first)` applies the activation to the first of the two.
template <TF kFusion, class T>
void run_experts(const char* op, auto stream, const FusedExpertsArgs& args, const auto& multiply) {
  check_quantized_input(op, "w_gate_up", args.w_gate_up, args.quantize_input);
  check_quantized_input(op, "w_down", args.w_down, args.quantize_input);
  const int64_t local = args.w_down.shape()[0];
  const LocalExpertRead experts(op, args.topk_ids, args.expert_map,
                                args.expert_map.is_given() ? args.expert_map.shape()[0] : local, local);
  ScratchParts parts(args.scratch);
  const ExpertScratch own = take_expert_scratch(parts, args.topk_ids.extent(), args);
  const GroupWrite groups{own.sizes.as<int32_t>(), own.offsets.as<int32_t>()};
  const PairWrite pairs{{experts, by_token(own.row_of_pair.as<int32_t>(), args.topk_ids.shape())},
                        own.token_of_row.as<int32_t>()};

  const Projection gate_up{.rows = args.hidden,
                           .weights = args.w_gate_up,
                           .out = std::same_as<T, fp16> ? own.unrounded : own.activated,
                           .bias = args.bias_gate_up,
                           .sizes = own.sizes,
                           .offsets = own.offsets,
                           .gather = own.token_of_row,
                           .gated = args.gated,
                           .interleaved = args.interleaved,
                           .limit = args.limit,
                           .for_quantized_rows = own.quantized_rows};
  Projection down{own.activated, args.w_down, own.results, args.bias_down, {}, own.sizes, own.offsets};
  down.for_quantized_rows = own.quantized_rows;
  const MoeUnpermuteArgs combination{
      own.results,       own.row_of_pair, args.topk_weights, args.out, args.routed_scaling_factor,
      args.shared_output};

  in_own_frame([&] { execute_partition(stream, own.partition, experts, pairs, groups); });
  multiply(gate_up, true);
  if constexpr (!std::same_as<T, fp16>) {
    multiply(down, false);
    moe_unpermute(stream, combination);
  } else {
    const auto of_last_expert = [&](const View<int32_t>& all) {
      return PerRow{PerThreadRead{all.slice(0, local - 1, local)}};
    };
    in_own_frame([&] {
      execute_rows<kFusion>(stream, RoundWithScale{}, read_as<float>(own.unrounded),
                            of_last_expert(groups.offsets), of_last_expert(groups.sizes),
                            write_as<T>(own.activated), PerRow{write_as<float>(own.scales)});
    });
    // Nothing has visited rows of no activations.
    if (own.activated.extent().width > 0) down.row_scales = own.scales.as<float>().data();
    multiply(down, false);
    in_own_frame([&] { combine_experts<kFusion, float, T>(stream, combination); });
  }
}

}  // namespace lanefuse::detail
