#pragma once

#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/moe/combine_experts.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/moe/half_range.h>
#include <lanefuse/ops/moe/local_experts.h>
#include <lanefuse/ops/moe/moe_grouped_gemm_kernel.h>
#include <lanefuse/ops/moe/routing_checks.h>

// fused_experts and fused_moe. They are built together with moe_grouped_gemm, whose kernels they share.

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

/// What the two ops share, other than their steps.
struct ExpertKernels {
  static void check_layer(const char* op, const auto& args) {
    FloatTypes::check(op, "hidden", args.hidden);
    check_rank(op, "hidden", args.hidden, 2, "[tokens, hidden size]");
    check_gemm_lengths(op, "hidden", args.hidden);
    const DType dtype = args.hidden.dtype();
    check_dtype(op, "w_gate_up", args.w_gate_up, {dtype});
    check_gemm_weights(op, "w_gate_up", args.w_gate_up, "[experts, 2F, hidden size]");
    const Dims& shape = args.w_gate_up.shape();
    const int64_t width = args.hidden.shape()[1];
    if (shape[1] % 2 != 0 || shape[2] != width) {
      refuse(op, "w_gate_up must have shape [experts, 2F, ", width, "] for hidden of shape ",
             args.hidden.shape(), ", but has ", shape);
    }
    check_view(op, "w_down", args.w_down, {shape[0], width, shape[1] / 2}, {dtype});
    check_view(op, "out", args.out, args.hidden.shape(), {dtype});
    if (args.shared_output.is_given())
      check_view(op, "shared_output", args.shared_output, args.hidden.shape(), {dtype});
  }

  static void check_pairs(const char* op, int64_t tokens, int64_t choices) {
    if (tokens * choices > kMaxGemmLength)
      refuse(op, "tokens times top_k may be at most 2^30, but these are ", tokens, " and ", choices);
  }

  static auto views_with(const auto& args, const auto&... more) {
    return std::array{sharable("hidden", args.hidden),
                      more...,
                      apart("w_gate_up", args.w_gate_up),
                      apart("w_down", args.w_down),
                      apart("expert_map", args.expert_map),
                      sharable("shared_output", args.shared_output),
                      sharable("out", args.out)};
  }

  static void dispatch(const auto& args, const auto& with) {
    FloatTypes::dispatch(args.hidden.dtype(), [&](auto type) {
      if (args.activation == ExpertActivation::kGelu) return with(type, Gated<Gelu>{});
      args.activation == ExpertActivation::kGeluTanh ? with(type, Gated<GeluTanh>{})
                                                     : with(type, Gated<Silu>{});
    });
  }
};

template <>
struct Definition<FusedExpertsArgs> : ExpertKernels {
  static constexpr const char* kName = "fused_experts";

  static void check(const FusedExpertsArgs& args) {
    check_layer(kName, args);
    check_expert_ids(kName, args.topk_ids, args.hidden.shape()[0]);
    check_pairs(kName, args.topk_ids.shape()[0], args.topk_ids.shape()[1]);
    check_view(kName, "topk_weights", args.topk_weights, args.topk_ids.shape(), {DType::f32});
    if (!args.expert_map.is_given()) return;
    check_dtype(kName, "expert_map", args.expert_map, {DType::i32});
    check_rank(kName, "expert_map", args.expert_map, 1, "[experts]");
  }
  static auto views(const FusedExpertsArgs& args) {
    return views_with(args, apart("topk_weights", args.topk_weights), apart("topk_ids", args.topk_ids));
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedExpertsArgs& args, T /*type*/, const auto& gating) {
    run_experts<kFusion, T>(kName, stream, args, gating);
  }
};

template <>
struct Definition<FusedMoeArgs> : ExpertKernels {
  static constexpr const char* kName = "fused_moe";

  static void check(const FusedMoeArgs& args) {
    check_layer(kName, args);
    check_routing(kName, args);
    const int64_t experts = args.logits.shape()[1];
    check_view(kName, "logits", args.logits, {args.hidden.shape()[0], experts}, {args.logits.dtype()});
    check_pairs(kName, args.hidden.shape()[0], args.top_k);
    if (args.expert_map.is_given()) {
      check_view(kName, "expert_map", args.expert_map, {experts}, {DType::i32});
    } else if (args.w_gate_up.shape()[0] != experts) {
      refuse(kName, "without an expert_map, w_gate_up must hold the logits' ", experts,
             " experts, but has shape ", args.w_gate_up.shape());
    }
  }
  static auto views(const FusedMoeArgs& args) {
    return views_with(args, apart("logits", args.logits), apart("correction_bias", args.correction_bias));
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedMoeArgs& args, T /*type*/, const auto& gating) {
    ScratchParts parts(args.scratch);
    const auto [weights, ids] = take_routing_scratch(parts, {args.hidden.shape()[0], args.top_k});
    fused_topk(stream, {args.logits, weights, ids, args.top_k, args.scoring_func, args.renormalize,
                        args.correction_bias, args.num_groups, args.top_groups});
    FusedExpertsArgs experts{args.hidden,       weights,         ids,
                             args.w_gate_up,    args.w_down,     args.out,
                             args.activation,   args.expert_map, args.routed_scaling_factor,
                             args.shared_output};
    experts.scratch = parts.take(scratch_bytes(experts));
    run_experts<kFusion, T>(kName, stream, experts, gating);
  }
};

}  // namespace lanefuse::detail
