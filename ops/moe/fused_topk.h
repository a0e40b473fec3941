#pragma once

#include <lanefuse/core/data/any_view.h>

namespace lanefuse {

enum class ScoringFunc : uint8_t { kSoftmax, kSigmoid };

/// Picks each token's top_k experts, best first, and scores them. A tie goes to the lower id, and a NaN logit
/// counts as -infinity.
struct FusedTopKArgs {
  ConstAnyView logits{};  ///< f32, f16 or bf16, of shape [T, E], with E up to 1024
  AnyView weights{};      ///< f32 [T, top_k]
  AnyView ids{};          ///< i32 [T, top_k]
  int top_k = 0;          ///< from 1 to 32, and at most E
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;  ///< divides by the winners' sum; where that is 0, each weight is 1 / top_k
};

void fused_topk(CpuStream stream, const FusedTopKArgs& args);
void fused_topk(CudaStream stream, const FusedTopKArgs& args);

}  // namespace lanefuse
