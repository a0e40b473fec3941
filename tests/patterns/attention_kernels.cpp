#include <lanefuse/gemm_kernel.h>

#include "attention_kernels.h"

namespace {

struct SameDocument {
  static constexpr bool kLaneByLane = true;
  In<int32_t> documents;

  [[nodiscard]] LF_FN bool exec(lf::Query query, int32_t key) const {
    return documents[{key}] == documents[{query.position}];
  }
  void for_each_part(const auto& visit) const { visit(documents); }
};

struct EvenInOddHeads {
  [[nodiscard]] LF_FN auto exec(lf::Query query, auto key) const { return (key & query.head & 1) == 0; }
};

struct Halve {
  [[nodiscard]] LF_FN auto exec(auto score, lf::Query /*query*/, auto /*key*/) const { return score * 0.5F; }
};

struct LiftEveryFourth {
  [[nodiscard]] LF_FN auto exec(auto score, lf::Query /*query*/, auto key) const {
    return lf::select((key & 3) == 0, score + 1.0F, score);
  }
};

}  // namespace

template <class Stream>
void AttentionKernels<Stream>::in_documents(Stream stream, lf::TF fusion, const lf::Scratch& scratch,
                                            const lf::Attention<float>& call, const In<int32_t>& documents) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_attention<constant.value>(stream, scratch, call, Halve{}, SameDocument{documents},
                                          LiftEveryFourth{}, EvenInOddHeads{});
  });
}

template struct AttentionKernels<lf::Stream>;
