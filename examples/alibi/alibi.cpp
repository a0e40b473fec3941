#include <lanefuse/gemm_kernel.h>

#include "alibi.h"

namespace alibi {

struct Alibi {
  lf::View<const float> slopes;

  [[nodiscard]] LF_FN auto exec(auto score, lf::Query query, auto key) const {
    return score - slopes[{query.head}] * lf::cast<float>(query.position - key);
  }
  void for_each_part(const auto& visit) const { visit(slopes); }
};

void attend(lf::Stream stream, const Args& args) {
  if (args.slopes.shape() != lf::Dims{args.attention.q.extent().height})
    throw std::invalid_argument("alibi::attend: slopes must have one value for each head");
  lf::execute_attention(stream, args.scratch, args.attention, Alibi{args.slopes});
}

}  // namespace alibi
