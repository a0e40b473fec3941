#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/ops/moe/expert_layer.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_grouped_gemm.h>
#include <lanefuse/ops/moe/routing_checks.h>

// The three ops with a grouped GEMM.

namespace lanefuse::detail {

template <>
struct Definition<MoeGroupedGemmArgs> {
  static void check(const MoeGroupedGemmArgs& args) {
    check_gemm_lengths(name_of(args), "rows", args.rows);
    check_gemm_weights(name_of(args), "weights", args.weights);
  }

  static size_t scratch_bytes(const MoeGroupedGemmArgs& args) {
    return scratch_for_input(args.rows, args.quantize_input);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const MoeGroupedGemmArgs& args) {
    check_quantized_input(name_of(args), "weights", args.weights, args.quantize_input);
    if (stream.device() == Device::cpu()) {
      const GroupedGemm<T> gemm{args.rows.as<T>(),
                                {nullptr, args.weights.shape()},
                                args.true_sizes.as<int32_t>(),
                                args.true_offsets.as<int32_t>()};
      check_groups(name_of(args), "true_", row_groups_of(gemm, args.rows.shape()[0]));
    }
    Projection p{args.rows, args.weights, args.out, {}, {}, args.true_sizes, args.true_offsets, {}, true};
    if (args.quantize_input) p.for_quantized_rows = args.scratch;
    project(stream, p, LinearActivation::kNone);
  }
};

void check_layer(const auto& args, int64_t top_k) {
  Dims gate_up = args.w_gate_up.shape();
  gate_up[1] = (args.gated ? 2 : 1) * args.w_down.shape()[2];
  if (gate_up != args.w_gate_up.shape()) {
    refuse(name_of(args), "w_gate_up must have shape ", gate_up, " to fit w_down's ", args.w_down.shape(),
           args.gated ? " with" : " without", " a gate, but has ", args.w_gate_up.shape());
  }
  check_gating(name_of(args), args.gated, args.activation == ExpertActivation::kGptOss);
  if (args.interleaved && !args.gated) refuse(name_of(args), "interleaved needs a gate, but gated is false");
  check_gemm_lengths(name_of(args), "hidden", args.hidden);
  check_gemm_weights(name_of(args), "w_gate_up", args.w_gate_up);
  const int64_t tokens = args.hidden.shape()[0];
  if (tokens * top_k > kMaxGemmLength)
    refuse(name_of(args), "tokens times top_k may be at most 2^30, but these are ", tokens, " and ", top_k);
}

template <TF kFusion, class T>
void run_experts(const char* op, auto stream, const FusedExpertsArgs& args) {
  // LinearActivation has kNone, and then the same ones.
  const auto activation = static_cast<LinearActivation>(static_cast<int>(args.activation) + 1);
  run_experts<kFusion, T>(op, stream, args, [&](const Projection& projection, bool is_first) {
    project(stream, projection, is_first ? activation : LinearActivation::kNone);
  });
}

template <>
struct Definition<FusedExpertsArgs> {
  static void check(const FusedExpertsArgs& args) { check_layer(args, args.topk_ids.shape()[1]); }

  static size_t scratch_bytes(const FusedExpertsArgs& args) {
    ScratchParts parts;
    take_expert_scratch(parts, args.topk_ids.extent(), args);
    return parts.used();
  }

  /// `multiply` brings a user's activation.
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedExpertsArgs& args, const auto&... multiply) {
    run_experts<kFusion, T>(name_of(args), stream, args, multiply...);
  }
};

template <>
struct Definition<FusedMoeArgs> {
  static void check(const FusedMoeArgs& args) {
    check_routing(args);
    check_layer(args, args.top_k);
    const int64_t experts = args.logits.shape()[1];
    if (!args.expert_map.is_given() && args.w_gate_up.shape()[0] != experts) {
      refuse(name_of(args), "without an expert_map, w_gate_up must hold the logits' ", experts,
             " experts, but has shape ", args.w_gate_up.shape());
    }
  }

  static size_t scratch_bytes(const FusedMoeArgs& args) {
    ScratchParts parts;
    const Dims choices{args.hidden.extent().rows(), std::clamp(args.top_k, 0, kMaxSelected)};
    take_expert_scratch(parts, take_routing_scratch(parts, choices).ids.extent(), args);
    return parts.used();
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const FusedMoeArgs& args, const auto&... multiply) {
    ScratchParts parts(args.scratch);
    const auto [weights, ids] = take_routing_scratch(parts, {args.hidden.shape()[0], args.top_k});
    fused_topk(stream, {args.logits, weights, ids, args.top_k, args.scoring_func, args.renormalize,
                        args.correction_bias, args.num_groups, args.top_groups});
    FusedExpertsArgs experts{args.hidden,
                             weights,
                             ids,
                             args.w_gate_up,
                             args.w_down,
                             args.out,
                             args.activation,
                             args.expert_map,
                             args.routed_scaling_factor,
                             args.shared_output,
                             {},
                             args.bias_gate_up,
                             args.bias_down,
                             args.gated,
                             args.interleaved,
                             args.limit,
                             args.quantize_input};
    experts.scratch = parts.take(lanefuse::scratch_bytes(experts));
    run_experts<kFusion, T>(name_of(args), stream, experts, multiply...);
  }
};

}  // namespace lanefuse::detail
