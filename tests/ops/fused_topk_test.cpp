#include "../shipped_ops.h"

namespace {

using reference::kInfinity;
using reference::kNan;

template <class T>
void expect_routing(Backend backend, const std::vector<T>& logits, int64_t experts, lf::FusedTopKArgs args,
                    const reference::Routing& expected, Placement placement = {}) {
  const int64_t tokens = std::ssize(logits) / experts;
  compare(backend, [&](Trial& trial) {
    const auto weights = trial.output<float>({tokens, args.top_k}, placement);
    const auto ids = trial.output<int32_t>({tokens, args.top_k}, placement);
    args.logits = trial.input({tokens, experts}, logits, placement);
    args.weights = weights;
    args.ids = ids;
    run_op(trial, args);
    trial.expect_equal(ids, expected.ids);
    trial.expect_close(weights, expected.weights);
  });
}

template <class T>
void check_random(Backend backend, int64_t tokens, int64_t experts, int k, Placement placement = {}) {
  const auto logits = random_values<T>(tokens * experts, 1, 6);  // In half precision, with many ties.
  for (const bool sigmoid : {false, true}) {
    for (const bool renormalize : {false, true}) {
      const lf::FusedTopKArgs args{
          .top_k = k,
          .scoring_func = sigmoid ? lf::ScoringFunc::kSigmoid : lf::ScoringFunc::kSoftmax,
          .renormalize = renormalize};
      expect_routing(backend, logits, experts, args,
                     reference::top_k(to_doubles(logits), experts, k, sigmoid, renormalize), placement);
    }
  }
}

LANEFUSE_TEST(FusedTopK, EveryWidthAndDtype) {
  for (const int experts : {1, 2, 7, 8, 17, 32, 60, 128, 160, 256, 384, 512, 1000, 1023, 1024}) {
    for (const int k : {1, 6, 8, 32}) {
      for_each_float_type([&]<class T>(T) { check_random<T>(backend, 5, experts, std::min(k, experts)); });
    }
  }
}

LANEFUSE_TEST(FusedTopK, EveryPlacement) {
  for (const Placement placement : kPlacements) check_random<bf16>(backend, 9, 256, 8, placement);
}

LANEFUSE_TEST(FusedTopK, AnyTokenCount) {
  for (const int64_t tokens : {0, 1, 4099}) check_random<float>(backend, tokens, 256, 8);
}

LANEFUSE_TEST(FusedTopK, NanRanksAsMinusInfinity) {
  Values logits(8, kNan);
  logits.resize(24, -kInfinity);
  logits[16 + 5] = 0;
  logits.insert(logits.end(), {1, kNan, kInfinity, 3, -kNan, kInfinity, 0, 0});
  logits.insert(logits.end(), {-0.0, 0, -0.0, 0, -1, -1, -1, -1});
  const double third = 1.0 / 3;
  expect_routing(backend, as<float>(logits), 8, {.top_k = 3, .renormalize = true},
                 {{third, third, third, third, third, third, 1, 0, 0, 0.5, 0.5, 0, third, third, third},
                  {0, 1, 2, 0, 1, 2, 5, 0, 1, 2, 5, 3, 0, 1, 2}});
  expect_routing(backend, as<float>({kNan, 1, 1, kNan}), 4, {.top_k = 3}, {{0.5, 0.5, 0}, {1, 2, 0}});
}

LANEFUSE_TEST(FusedTopK, TiesGoToTheLowerId) {
  expect_routing(backend, as<float>({1, 5, 5, 0, 5, 0, 0, 0}), 8, {.top_k = 2, .renormalize = true},
                 {{0.5, 0.5}, {1, 2}});
}

LANEFUSE_TEST(FusedTopK, ScoresThatSumToZeroShareEqually) {
  expect_routing(backend, as<float>(Values(8, -120)), 8,
                 {.top_k = 2, .scoring_func = lf::ScoringFunc::kSigmoid, .renormalize = true},
                 {{0.5, 0.5}, {0, 1}});
}

LANEFUSE_TEST(FusedTopK, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto logits = untouchable<float>(trial, {3, 64});
    const lf::FusedTopKArgs good{logits, untouchable<float>(trial, {3, 2}),
                                 untouchable<int32_t>(trial, {3, 2}), 2};
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.top_k = 0; },
            "fused_topk: top_k must be from 1 to 32 and at most the 64 experts, but is 0");
    refuses([&](auto& a) { a.top_k = 33; }, "but is 33");
    refuses([&](auto& a) { a.logits = logits.slice(1, 0, 1); }, "at most the 1 experts, but is 2");
    refuses([&](auto& a) { a.top_k = 3; }, "weights must have shape [3, 3], but has [3, 2]");
    refuses([&](auto& a) { a.logits = untouchable<float>(trial, {3, 1025}); }, "at most 1024 experts");
    refuses([&](auto& a) { a.logits = untouchable<float>(trial, {64}); },
            "must have shape [tokens, experts], but has [64]");
    refuses([&](auto& a) { a.ids = untouchable<int64_t>(trial, {3, 2}); },
            "ids must have dtype i32, but has i64");
    refuses([&](auto& a) { a.weights = logits.slice(1, 0, 2); }, "overlaps logits");
  });
}

}  // namespace
