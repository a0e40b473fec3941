#include "../../shipped_ops.h"

namespace {

using reference::kInfinity;
using reference::kNan;

template <class T>
void expect_routing(Backend backend, const std::vector<T>& logits, int64_t experts, lf::FusedTopKArgs args,
                    const reference::Routing& expected, Placement placement = {}, const Values& bias = {}) {
  const int64_t tokens = std::ssize(logits) / experts;
  compare(backend, [&](Trial& trial) {
    const auto weights = trial.output<float>({tokens, args.top_k}, placement);
    const auto ids = trial.output<int32_t>({tokens, args.top_k}, placement);
    args.logits = trial.input({tokens, experts}, logits, placement);
    args.weights = weights;
    args.ids = ids;
    if (!bias.empty()) args.correction_bias = trial.input({experts}, as<float>(bias), placement);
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

LANEFUSE_TEST(FusedTopK, InfiniteLogitsShareTheWeight) {
  Values logits(16, -kInfinity);
  logits[8 + 5] = 0;
  logits.insert(logits.end(), {1, -kInfinity, kInfinity, 3, 0, kInfinity, 0, 0});
  logits.insert(logits.end(), {-0.0, 0, -0.0, 0, -1, -1, -1, -1});
  const double third = 1.0 / 3;
  expect_routing(backend, as<float>(logits), 8, {.top_k = 3, .renormalize = true},
                 {{third, third, third, 1, 0, 0, 0.5, 0.5, 0, third, third, third},
                  {0, 1, 2, 5, 0, 1, 2, 5, 3, 0, 1, 2}});
}

LANEFUSE_TEST(FusedTopK, ANanLogitMakesItsTokensWeightsNan) {
  const Values logits{9, 8, 7, 6, 0, -kNan, kInfinity, 0, kNan, kNan, kNan, kNan, 0, 0, 0, 0};
  for (const auto scoring : {lf::ScoringFunc::kSoftmax, lf::ScoringFunc::kSigmoid}) {
    for (int options = 0; options < 8; ++options) {
      const lf::FusedTopKArgs args{.top_k = 2,
                                   .scoring_func = scoring,
                                   .renormalize = (options & 1) != 0,
                                   .num_groups = 1 + options / 4};
      const reference::Steering steering{(options & 2) != 0 ? Values(4, 0.5) : Values(),
                                         size_t(args.num_groups)};
      const reference::Routing exact =
          reference::top_k(logits, 4, 2, scoring == lf::ScoringFunc::kSigmoid, args.renormalize, steering);
      for (size_t pair = 0; pair < 8; ++pair)
        EXPECT_EQ(std::isnan(exact.weights[pair]), pair >= 2 && pair < 6);
      expect_routing(backend, as<bf16>(logits), 4, args, exact, {}, steering.bias);
    }
  }
  expect_routing(backend, as<float>({3, 2, 1}), 3, {.top_k = 2}, {{kNan, kNan}, {2, 0}}, {}, {0, 0, kNan});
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

constexpr auto kSigmoid = lf::ScoringFunc::kSigmoid;

template <class T>
void check_steered(Backend backend, int64_t experts, int k, int groups, int top_groups,
                   Placement placement = {}) {
  const auto logits = random_values<T>(9 * experts, 1, 4);
  const Values bias = to_doubles(random_values<float>(experts, 2, 0.3F));
  for (const int kind : {0, 1, 2, 3, 4, 5}) {
    const bool sigmoid = kind > 0 && kind < 4;
    const reference::Steering steering{kind > 1 ? bias : Values(), size_t(groups), size_t(top_groups)};
    const lf::FusedTopKArgs args{.top_k = k,
                                 .scoring_func = sigmoid ? kSigmoid : lf::ScoringFunc::kSoftmax,
                                 .renormalize = kind == 3 || kind == 5,
                                 .num_groups = groups,
                                 .top_groups = top_groups};
    expect_routing(backend, logits, experts, args,
                   reference::top_k(to_doubles(logits), experts, k, sigmoid, args.renormalize, steering),
                   placement, steering.bias);
  }
}

LANEFUSE_TEST(FusedTopK, BiasAndGroups) {
  // DeepSeek-V3, Kimi-K2 and DeepSeek-V2; then odd sizes, groups of one, and no expert to spare.
  const std::vector<std::array<int, 4>> routers{{256, 8, 8, 4},  {384, 8, 1, 1},     {160, 6, 8, 3},
                                                {63, 5, 7, 2},   {1024, 32, 128, 9}, {1000, 7, 1000, 7},
                                                {1023, 3, 3, 1}, {12, 6, 4, 2},      {1, 1, 1, 1}};
  for (const auto& router : routers) {
    for_each_float_type(
        [&]<class T>(T) { check_steered<T>(backend, router[0], router[1], router[2], router[3]); });
  }
  for (const Placement placement : kPlacements) check_steered<bf16>(backend, 256, 8, 8, 4, placement);
}

LANEFUSE_TEST(FusedTopK, ABiasChoosesButDoesNotWeigh) {
  expect_routing(backend, as<float>({0, 0, std::log(3), 0}), 4, {.top_k = 2, .scoring_func = kSigmoid},
                 {{0.5, 0.75}, {3, 2}}, {}, {0, 0, 0, 1});
  const auto logits = as<float>({std::log(0.4), std::log(0.3), std::log(0.2), std::log(0.1)});
  expect_routing(backend, logits, 4, {.top_k = 2}, {{0.1, 0.4}, {3, 0}}, {}, {0, 0, 0, 0.5});
  expect_routing(backend, as<float>({500, 0, std::log(3)}), 3, {.top_k = 2, .renormalize = true},
                 {{0.25, 0.75}, {1, 2}}, {}, {0, 3, 2});
}

LANEFUSE_TEST(FusedTopK, AGroupCountsItsTwoBestOnlyWithABias) {
  const auto logits = as<float>({100, -100, 2, 2});
  const lf::FusedTopKArgs args{.top_k = 1, .scoring_func = kSigmoid, .renormalize = true, .num_groups = 2};
  expect_routing(backend, logits, 4, args, {{1}, {0}});
  expect_routing(backend, logits, 4, args, {{1}, {2}}, {}, Values(4, 0));
}

LANEFUSE_TEST(FusedTopK, ADroppedGroupLosesEvenToNegativeScores) {
  const lf::FusedTopKArgs args{.top_k = 3, .scoring_func = kSigmoid, .num_groups = 2};
  expect_routing(backend, as<float>({-1, -1, -1, -kInfinity, 0, -kInfinity}), 6, args,
                 {{0.5, 0, 0}, {4, 3, 5}});
  expect_routing(backend, as<float>(Values(6, 0)), 6, args, {{0.5, 0.5, 0.5}, {5, 4, 3}}, {},
                 {-9, -9, -9, -kInfinity, -3, -2});
}

LANEFUSE_TEST(FusedTopK, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto logits = untouchable<float>(trial, {3, 64});
    const lf::FusedTopKArgs good{logits, untouchable<float>(trial, {3, 2}),
                                 untouchable<int32_t>(trial, {3, 2}), 2};
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.top_k = 0; }, "fused_topk: top_k must be from 1 to 32, but is 0");
    refuses([&](auto& a) { a.top_k = 33; }, "but is 33");
    refuses([&](auto& a) { a.logits = logits.slice(1, 0, 1); }, "at most the 1 experts, but is 2");
    refuses([&](auto& a) { a.top_k = 3; }, "weights must have shape [3, 3], but has [3, 2]");
    refuses([&](auto& a) { a.logits = untouchable<float>(trial, {3, 1025}); }, "at most 1024 experts");
    refuses([&](auto& a) { a.logits = untouchable<float>(trial, {64}); },
            "must have shape [tokens, experts], but has [64]");
    refuses([&](auto& a) { a.ids = untouchable<int64_t>(trial, {3, 2}); },
            "ids must have dtype i32, but has i64");
    refuses([&](auto& a) { a.weights = logits.slice(1, 0, 2); }, "overlaps logits");
    const auto bias = untouchable<float>(trial, {64});
    refuses([&](auto& a) { a.correction_bias = bias.slice(0, 0, 8); },
            "correction_bias must have shape [64], but has [8]");
    refuses([&](auto& a) { a.num_groups = 5; }, "num_groups must be a divisor of the 64 experts, but is 5");
    refuses([&](auto& a) { a.num_groups = 0; }, "num_groups must be a divisor of the 64 experts, but is 0");
    refuses([&](auto& a) { a.top_groups = 2; }, "top_groups must be from 1 to num_groups = 1, but is 2");
    refuses([&](auto& a) { a.num_groups = 64; }, "top_groups = 1 groups of 1 experts can't supply top_k = 2");
  });
}

}  // namespace
