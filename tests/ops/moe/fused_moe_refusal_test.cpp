#include "moe_layer.h"

namespace {

const MoeLayer<bf16>& small_layer() {
  static const MoeLayer<bf16> layer{3, 16, 4, 8, 2};
  return layer;
}

/// What fused_experts and fused_moe both refuse.
template <class Args>
void expect_layer_refusals(Trial& trial, Args& good, const std::string& op) {
  good.out = untouchable<bf16>(trial, {3, 16});
  good.scratch = trial.scratch(scratch_bytes(good));
  const auto refuses = [&](const auto& spoil, const char* text) {
    expect_op_refusal(trial, good, spoil, op + text);
  };
  const auto halves = [&](const lf::Dims& shape) { return untouchable<bf16>(trial, shape); };
  refuses([&](auto& a) { a.hidden = halves({1, 3, 16}); }, ": hidden must have shape [tokens, hidden size]");
  refuses(
      [&](auto& a) { a.w_gate_up = halves({4, 15, 16}); },
      ": w_gate_up must have shape [4, 16, 16] to fit w_down's [4, 16, 8] with a gate, but has [4, 15, 16]");
  refuses([&](auto& a) { a.w_gate_up = halves({4, 16, 8}); },
          ": w_gate_up must have shape [4, 16, 16], but has [4, 16, 8]");
  refuses(
      [&](auto& a) {
        a.w_gate_up = halves({1, 16, 16}).broadcast_to({1025, 16, 16});
        a.w_down = halves({1, 16, 8}).broadcast_to({1025, 16, 8});
      },
      ": w_gate_up must hold from 1 to 1024 matrices");
  refuses([&](auto& a) { a.w_gate_up = untouchable<fp16>(trial, {4, 16, 16}); },
          ": w_gate_up must have dtype bf16, but has f16");
  refuses([&](auto& a) { a.w_down = halves({4, 8, 16}); },
          ": w_down must have shape [4, 16, 16], but has [4, 8, 16]");
  refuses([&](auto& a) { a.w_down = halves({3, 16, 8}); },
          ": w_down must have shape [4, 16, 8], but has [3, 16, 8]");
  refuses([&](auto& a) { a.gated = false; },
          ": w_gate_up must have shape [4, 8, 16] to fit w_down's [4, 16, 8] without a gate");
  refuses([&](auto& a) { a.bias_gate_up = halves({4, 8}); },
          ": bias_gate_up must have shape [4, 16], but has [4, 8]");
  refuses([&](auto& a) { a.bias_down = halves({16}); }, ": bias_down must have shape [4, 16], but has [16]");
  refuses([&](auto& a) { a.limit = -1; }, ": limit must be 0 or more, but is -1");
  refuses([&](auto& a) { a.limit = NAN; }, ": limit must be 0 or more, but is nan");
  refuses(
      [&](auto& a) {
        a.w_gate_up = halves({4, 8, 16});
        a.gated = false;
        a.interleaved = true;
      },
      ": interleaved needs a gate, but gated is false");
  refuses([&](auto& a) { a.w_down = {}; }, ": w_down is required");
  refuses([&](auto& a) { a.out = halves({2, 16}); }, ": out must have shape [3, 16], but has [2, 16]");
  refuses([&](auto& a) { a.shared_output = halves({16}); }, ": shared_output must have shape [3, 16]");
  refuses([&](auto& a) { a.shared_output = good.out.template as<bf16>().flip(0); }, ": out (shape [3, 16]");
  refuses([&](auto& a) { a.expert_map = untouchable<int64_t>(trial, {4}); },
          ": expert_map must have dtype i32");
  refuses([&](auto& a) { a.scratch = a.scratch.slice(0, 0, 100); }, ": scratch must have at least");
}

LANEFUSE_TEST(FusedExperts, RefusesBadInputBeforeWriting) {
  run_alone(backend, [&](Trial& trial) {
    lf::FusedExpertsArgs good = small_layer().experts_args(trial);
    expect_layer_refusals(trial, good, "fused_experts");
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.topk_ids = untouchable<int32_t>(trial, {2, 2}); },
            "topk_ids must have shape [3, 2]");
    refuses([&](auto& a) { a.topk_weights = untouchable<float>(trial, {3, 3}); },
            "topk_ids must have shape [3, 3], but has [3, 2]");
    refuses(
        [&](auto& a) {
          a.topk_ids = untouchable<int32_t>(trial, {3, 1}).broadcast_to({3, 1 << 29});
          a.topk_weights = untouchable<float>(trial, {3, 1}).broadcast_to({3, 1 << 29});
        },
        "tokens times top_k may be at most 2^30, but these are 3 and 536870912");
  });
}

LANEFUSE_TEST(FusedMoe, RefusesBadInputBeforeWriting) {
  run_alone(backend, [&](Trial& trial) {
    lf::FusedMoeArgs good = small_layer().moe_args(trial);
    expect_layer_refusals(trial, good, "fused_moe");
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.top_k = 5; }, "fused_moe: top_k must be at most the 4 experts, but is 5");
    lf::FusedMoeArgs greedy = good;
    greedy.top_k = 1 << 30;
    expect_refusal([&] { run_gemm_op(trial, greedy); }, "top_k must be from 1 to 32");
    refuses([&](auto& a) { a.num_groups = 3; }, "fused_moe: num_groups must be a divisor of the 4 experts");
    refuses([&](auto& a) { a.num_groups = 4; }, "fused_moe: top_groups = 1 groups of 1 experts can't supply");
    refuses([&](auto& a) { a.correction_bias = untouchable<float>(trial, {3}); },
            "fused_moe: correction_bias must have shape [4], but has [3]");
    refuses([&](auto& a) { a.logits = untouchable<float>(trial, {2, 4}); }, "logits must have shape [3, 4]");
    refuses([&](auto& a) { a.logits = untouchable<float>(trial, {3, 8}); },
            "without an expert_map, w_gate_up must hold the logits' 8 experts, but has shape [4, 16, 16]");
    refuses([&](auto& a) { a.expert_map = untouchable<int32_t>(trial, {5}); },
            "expert_map must have shape [4]");
  });
}

LANEFUSE_TEST(FusedMoe, ObjectsHoldToTheirCommitments) {
  run_alone(backend, [&](Trial& trial) {
    const lf::FusedMoeArgs a = small_layer().moe_args(trial);
    const lf::FusedExpertsArgs b = small_layer().experts_args(trial);
    trial.run([&](auto stream) {
      const auto moe = [&](const lf::FusedMoeConfig& config) {
        return [&, config] {
          lf::FusedMoeFwdOp(config).forward(stream, a.hidden, a.logits, a.w_gate_up, a.w_down, {}, {});
        };
      };
      expect_refusal(moe({.num_tokens = 1}), "FusedMoeFwdOp: num_tokens is committed to 1, but is 3");
      expect_refusal(moe({.num_experts = 8}), "num_experts is committed to 8, but is 4 for logits");
      expect_refusal(moe({.hidden_size = 8}), "hidden_size is committed to 8, but is 16");
      expect_refusal(moe({.ffn_size = 16}), "ffn_size is committed to 16, but is 8 for w_down");
      expect_refusal(moe({.dtype = lf::DType::f16}), "dtype is committed to f16, but is bf16");
      const lf::FusedExpertsFwdOp experts({.top_k = 8});
      expect_refusal(
          [&] {
            experts.forward(stream, b.hidden, b.topk_weights, b.topk_ids, b.w_gate_up, b.w_down, {}, {});
          },
          "FusedExpertsFwdOp: top_k is committed to 8, but is 2");
    });
  });
}

}  // namespace
