#include "../../examples/alibi/alibi.h"
#include "../ops/attention/attention_support.h"

namespace {

LANEFUSE_TEST(Alibi, MatchesFloat64HoweverItIsCut) {
  const Values slopes{0x1p-2, 0x1p-4, 0x1p-6, 0x1p-8};
  Text<bf16> text{{4, 2, 32}, 700};
  text.options.change = [&](double score, int64_t head, int64_t position, int64_t key) {
    return score - slopes[head] * static_cast<double>(position - key);
  };
  compare_products(backend, [&](Trial& trial) {
    const auto own = trial.input({4}, as<float>(slopes));
    expect_any_cut_alike(trial, text, [&](auto stream, const lf::Scratch& scratch, const auto& call) {
      alibi::attend(stream, {call, own, scratch});
    });
  });
}

}  // namespace
