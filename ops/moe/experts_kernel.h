#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/moe/expert_layer.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_grouped_gemm.h>
#include <lanefuse/ops/moe/routing_checks.h>

// The three ops with a GEMM. They are built together, since they share its kernels.

namespace lanefuse::detail {

template <>
struct Definition<MoeGroupedGemmArgs> {
  static void check(const MoeGroupedGemmArgs& args) {
    check_gemm_lengths(name_of(args), "rows", args.rows);
    check_gemm_weights(name_of(args), "weights", args.weights);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const MoeGroupedGemmArgs& args) {
    const GroupedGemm<T> gemm{.rows = args.rows.as<T>(),
                              .weights = args.weights.as<T>(),
                              .sizes = args.true_sizes.as<int32_t>(),
                              .offsets = args.true_offsets.as<int32_t>(),
                              .zeroes_other_rows = true,
                              .checks_groups = true};
    if (stream.device() == Device::cpu())
      check_groups(name_of(args), "true_", row_groups_of(gemm, args.rows.shape()[0]));
    project<kFusion, T>(stream, gemm, args.out);
  }
};

void check_layer_limits(const auto& args, int64_t top_k) {
  check_gemm_lengths(name_of(args), "hidden", args.hidden);
  check_gemm_weights(name_of(args), "w_gate_up", args.w_gate_up);
  const int64_t tokens = args.hidden.shape()[0];
  if (tokens * top_k > kMaxGemmLength)
    refuse(name_of(args), "tokens times top_k may be at most 2^30, but these are ", tokens, " and ", top_k);
}

template <TF kFusion, class T>
void run_experts(const char* op, auto stream, const FusedExpertsArgs& args) {
  const auto with = [&](auto gating) { run_experts<kFusion, T>(op, stream, args, gating); };
  if (args.activation == ExpertActivation::kGelu) return with(Gated<Gelu>{});
  args.activation == ExpertActivation::kGeluTanh ? with(Gated<GeluTanh>{}) : with(Gated<Silu>{});
}

template <>
struct Definition<FusedExpertsArgs> {
  static void check(const FusedExpertsArgs& args) { check_layer_limits(args, args.topk_ids.shape()[1]); }

  static size_t scratch_bytes(const FusedExpertsArgs& args) {
    ScratchParts parts;
    take_expert_scratch(parts, args.topk_ids.extent().elements(), args.w_down);
    return parts.used();
  }

  /// A user's `gating` takes the place of args.activation.
  template <TF kFusion, class T>
  static void launch(auto stream, const FusedExpertsArgs& args, const auto&... gating) {
    run_experts<kFusion, T>(name_of(args), stream, args, gating...);
  }
};

template <>
struct Definition<FusedMoeArgs> {
  static void check(const FusedMoeArgs& args) {
    check_routing(args);
    check_layer_limits(args, args.top_k);
    const int64_t experts = args.logits.shape()[1];
    if (!args.expert_map.is_given() && args.w_gate_up.shape()[0] != experts) {
      refuse(name_of(args), "without an expert_map, w_gate_up must hold the logits' ", experts,
             " experts, but has shape ", args.w_gate_up.shape());
    }
  }

  static size_t scratch_bytes(const FusedMoeArgs& args) {
    ScratchParts parts;
    const Dims choices{args.hidden.extent().rows(), std::clamp(args.top_k, 0, kMaxSelected)};
    take_expert_scratch(parts, take_routing_scratch(parts, choices).ids.extent().elements(), args.w_down);
    return parts.used();
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const FusedMoeArgs& args, const auto&... gating) {
    ScratchParts parts(args.scratch);
    const auto [weights, ids] = take_routing_scratch(parts, {args.hidden.shape()[0], args.top_k});
    fused_topk(stream, {args.logits, weights, ids, args.top_k, args.scoring_func, args.renormalize,
                        args.correction_bias, args.num_groups, args.top_groups});
    FusedExpertsArgs experts{args.hidden,       weights,         ids,
                             args.w_gate_up,    args.w_down,     args.out,
                             args.activation,   args.expert_map, args.routed_scaling_factor,
                             args.shared_output};
    experts.scratch = parts.take(lanefuse::scratch_bytes(experts));
    run_experts<kFusion, T>(name_of(args), stream, experts, gating...);
  }
};

}  // namespace lanefuse::detail
