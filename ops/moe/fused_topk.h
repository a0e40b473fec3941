#pragma once

#include <lanefuse/core/execution_model/op_object.h>

namespace lanefuse {

enum class ScoringFunc : uint8_t { kSoftmax, kSigmoid };

/// Picks each token's top_k experts, best first, and scores them. A tie goes to the lower id. A NaN logit
/// makes all of its token's weights NaN; the ids are still distinct and in range. A group's score is its best
/// expert's, or with a bias the sum of its two best.
struct FusedTopKArgs {
  ConstAnyView logits{};  ///< f32, f16 or bf16, of shape [T, E], with E up to 1024
  AnyView weights{};      ///< f32 [T, top_k]
  AnyView ids{};          ///< i32 [T, top_k]
  int top_k = 0;          ///< from 1 to 32, and at most E
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;        ///< divides by the winners' sum; where that is 0, each weight is 1 / top_k
  ConstAnyView correction_bias{};  ///< optional f32 [E]: added to the scores to choose, but not to weigh
  int num_groups = 1;              ///< the experts form this many equal runs
  int top_groups = 1;              ///< and only this many, the best, can be chosen from
};

void fused_topk(CpuStream stream, const FusedTopKArgs& args);
void fused_topk(CudaStream stream, const FusedTopKArgs& args);

struct FusedTopKConfig {
  Commitment<int64_t> num_tokens{};
  Commitment<int64_t> num_experts{};
  Commitment<DType> dtype{};
  int top_k = 0;
  ScoringFunc scoring_func = ScoringFunc::kSoftmax;
  bool renormalize = false;
  int num_groups = 1;
  int top_groups = 1;
};

class FusedTopKOp : public detail::OpObject<FusedTopKConfig> {
 public:
  using OpObject::OpObject;

  void forward(AnyStream auto stream, const ConstAnyView& logits, const AnyView& weights, const AnyView& ids,
               const ConstAnyView& correction_bias = {}) const {
    const detail::Inferred given{"FusedTopKOp", "logits", logits};
    given.expect("num_tokens", config().num_tokens, logits.extent().rows());
    given.expect("num_experts", config().num_experts, logits.extent().width);
    given.expect("dtype", config().dtype, logits.dtype());
    call(stream,
         FusedTopKArgs{logits, weights, ids, config().top_k, config().scoring_func, config().renormalize,
                       correction_bias, config().num_groups, config().top_groups});
  }
};

}  // namespace lanefuse
