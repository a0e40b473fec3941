// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

enum class ExpertActivation : uint8_t { kSilu, kGelu, kGeluTanh, kRelu, kRelu2, kGptOss };

struct FusedExpertsConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> top_k{};
  Commitment<int64_t> hidden_size{};
  Commitment<int64_t> ffn_size{};
  Commitment<DType> dtype{};
  ExpertActivation activation = ExpertActivation::kSilu;
  float routed_scaling_factor = 1.0F;
  bool gated = true;
  bool interleaved = false;
  std::optional<float> limit{};
  bool quantize_input = false;
};

enum class ScoringFunc : uint8_t { kSoftmax, kSigmoid };

struct FusedMoeConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> num_experts{};
  Commitment<int64_t> hidden_size{};
  Commitment<int64_t> ffn_size{};
  Commitment<DType> dtype{};
  int top_k{};
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;
  int num_groups = 1;
  int top_groups = 1;
  ExpertActivation activation = ExpertActivation::kSilu;
  float routed_scaling_factor = 1.0F;
  bool gated = true;
  bool interleaved = false;
  std::optional<float> limit{};
  bool quantize_input = false;
};

struct FusedTopKConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> num_experts{};
  Commitment<DType> dtype{};
  int top_k{};
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;
  int num_groups = 1;
  int top_groups = 1;
};

struct MoeGroupedGemmConfig {
  Commitment<int64_t> num_rows{};
  Commitment<int64_t> num_experts{};
  Commitment<int64_t> n{};
  Commitment<int64_t> k{};
  Commitment<DType> dtype{};
  bool quantize_input = false;
};

struct MoePermuteNopadConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> top_k{};
  Commitment<int64_t> hidden_size{};
  Commitment<DType> dtype{};
  int num_experts{};
};

struct MoeUnpermuteConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> top_k{};
  Commitment<int64_t> hidden_size{};
  Commitment<DType> dtype{};
  float routed_scaling_factor = 1.0F;
};

}  // namespace lanefuse
