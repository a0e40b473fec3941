#include "moe_layer.h"

namespace {

template <class T, class Id = int32_t>
void check_experts(Backend backend, const MoeLayer<T>& layer, Placement placement = {}) {
  expect_layer<T>(backend, layer.exact(),
                  [&](Trial& trial) { return layer.template experts_args<Id>(trial, placement); });
}

template <class T>
void check_moe(Backend backend, const MoeLayer<T>& layer) {
  expect_layer<T>(backend, layer.exact(), [&](Trial& trial) { return layer.moe_args(trial); });
}

/// With 5 experts and K = 3, a GPU gets the streaming kernel, large tiles, and those in pairs of blocks.
constexpr std::array<int64_t, 3> kTokenCounts{1, 50, 300};

LANEFUSE_TEST(FusedExperts, EveryDtypeAndActivation) {
  using lf::ExpertActivation;
  for (const int64_t tokens : kTokenCounts) {
    for_each_float_type([&]<class T>(T) {
      const MoeLayer<T> layer{tokens, 72, 5, 136, 3};
      for (const auto& choice : {std::pair{ExpertActivation::kSilu, &reference::silu},
                                 std::pair{ExpertActivation::kGelu, &reference::gelu},
                                 std::pair{ExpertActivation::kGeluTanh, &reference::gelu_tanh},
                                 std::pair{ExpertActivation::kRelu, &reference::relu},
                                 std::pair{ExpertActivation::kRelu2, &reference::relu2}}) {
        expect_layer<T>(backend, layer.exact(choice.second), [&](Trial& trial) {
          lf::FusedExpertsArgs args = layer.experts_args(trial);
          args.activation = choice.first;
          return args;
        });
      }
    });
  }
}

struct Variant {
  lf::ExpertActivation activation;
  double (*exact)(double);
  bool gated;
  bool interleaved;
  bool is_transposed;
  bool has_biases;
  std::optional<float> limit{};
};

template <class T>
void check_variant(Backend backend, const MoeLayer<T>& layer, const Variant& variant) {
  const auto& [tokens, width, experts, ffn] = std::tie(layer.tokens, layer.width, layer.experts, layer.ffn);
  const lf::Dims first_shape{experts, variant.gated ? 2 * ffn : ffn, width};
  const lf::Dims second_shape{experts, width, ffn};
  const Values first = layer.drawn(count_of(first_shape), 2, 8 / std::sqrt(width));
  const Values first_bias = layer.drawn(variant.has_biases ? experts * first_shape[1] : 0, 5, 2);
  const Values second_bias = layer.drawn(variant.has_biases ? experts * width : 0, 6, 20);
  const double limit = variant.limit.value_or(variant.exact == reference::gpt_oss_gate ? 7 : INFINITY);
  const Values exact =
      layer.exact(reference::Experts{{{first, size_t(first_shape[1]), size_t(width)},
                                      first_bias,
                                      variant.exact,
                                      variant.gated,
                                      variant.interleaved,
                                      limit},
                                     {{layer.down, size_t(width), size_t(ffn)}, second_bias}});
  expect_layer<T>(backend, exact, [&](Trial& trial) {
    lf::FusedMoeArgs args = layer.moe_args(trial);
    args.w_gate_up = weights_in(trial, first_shape, as<T>(first), variant.is_transposed);
    args.w_down = weights_in(trial, second_shape, as<T>(layer.down), variant.is_transposed);
    if (variant.has_biases) {
      args.bias_gate_up = trial.input({layer.experts, first_shape[1]}, as<T>(first_bias));
      args.bias_down = trial.input({layer.experts, layer.width}, as<T>(second_bias));
    }
    std::tie(args.activation, args.gated, args.interleaved, args.limit) =
        std::tie(variant.activation, variant.gated, variant.interleaved, variant.limit);
    return args;
  });
}

LANEFUSE_TEST(FusedMoe, BiasesInterleavedRowsTransposedWeightsLimitsAndNoGate) {
  using enum lf::ExpertActivation;
  const std::vector<Variant> variants{{kGptOss, reference::gpt_oss_gate, true, true, true, true},
                                      {kGptOss, reference::gpt_oss_gate, true, false, false, true, 3},
                                      {kSilu, reference::silu, true, false, true, false},
                                      {kSilu, reference::silu, true, true, false, false},
                                      {kSilu, reference::silu, true, false, false, false, 2},
                                      {kRelu2, reference::relu2, false, false, false, false},
                                      {kGelu, reference::gelu, false, false, true, true, 2}};
  for (const int64_t tokens : kTokenCounts) {
    for_each_float_type([&]<class T>(T) {
      for (const Variant& variant : variants)
        check_variant(backend, MoeLayer<T>{tokens, 72, 5, 136, 3}, variant);
      check_variant(backend, MoeLayer<T>{tokens, 37, 5, 21, 3}, variants[0]);
    });
  }
}

LANEFUSE_TEST(FusedMoe, ATokensBitsDontDependOnTheBatch) {
  for_each_float_type([&]<class T>(T) {
    const MoeLayer<T> layer{300, 264, 5, 136, 3};
    compare_products(backend, [&](Trial& trial) {
      const lf::FusedMoeArgs all = layer.moe_args(trial);
      run_gemm_op(trial, all);
      for (const int64_t tokens : {1, 3, 20, 100}) {
        lf::FusedMoeArgs some = all;
        some.hidden = all.hidden.as<T>().slice(0, 7, 7 + tokens);
        some.logits = all.logits.as<T>().slice(0, 7, 7 + tokens);
        some.out = trial.output<T>({tokens, 264});
        run_gemm_op(trial, some);
        trial.expect_equal(some.out.as<T>(),
                           to_doubles(trial.values(all.out.as<T>().slice(0, 7, 7 + tokens))));
      }
    });
  });
}

LANEFUSE_TEST(FusedExperts, AnyWidths) {
  for (const int64_t tokens : kTokenCounts) {
    for (const auto& [width, ffn] : {std::pair{33, 21}, {64, 19}, {37, 64}, {264, 24}, {40, 0}}) {
      check_experts(backend, MoeLayer<float>{tokens, width, 5, ffn, 3});
      check_experts(backend, MoeLayer<bf16>{tokens, width, 5, ffn, 3});
      check_experts(backend, MoeLayer<fp16>{tokens, width, 5, ffn, 3});
    }
  }
}

LANEFUSE_TEST(FusedExperts, EveryPlacementAndWideIds) {
  for (const int64_t tokens : kTokenCounts) {
    const MoeLayer<fp16> layer{tokens, 48, 5, 32, 3};
    for (const Placement placement : kPlacements) check_experts<fp16, int64_t>(backend, layer, placement);
  }
}

LANEFUSE_TEST(FusedExperts, IdleExpertsAreNotRead) {
  for (const int64_t tokens : kTokenCounts) {
    MoeLayer<bf16> layer{tokens, 64, 4, 32, 3};
    std::ranges::fill(layer.routing.ids, 2);
    for (Values* weights : {&layer.gate_up, &layer.down}) {
      for (size_t i = 0; i < weights->size(); ++i)
        (*weights)[i] = i / (weights->size() / 4) == 2 ? (*weights)[i] : reference::kNan;
    }
    check_experts(backend, layer);
  }
}

LANEFUSE_TEST(FusedExperts, RepeatedAndPaddingIds) {
  for (const int64_t tokens : {7, 300}) {
    MoeLayer<bf16> layer{tokens, 64, 5, 32, 3};
    layer.routing.ids = repeated({1, 1, 4, -1, -1, -1, 0, -1, 0, 3, 3, 3}, tokens * 3);
    for (int64_t pair = 0; pair < tokens * 3; ++pair) {
      if (layer.routing.ids[pair] < 0) layer.routing.weights[pair] = reference::kNan;
    }
    check_experts(backend, layer);
  }
}

LANEFUSE_TEST(FusedExperts, ANanTokenSpoilsNoOther) {
  for (const int64_t tokens : {5, 50, 300}) {
    MoeLayer<bf16> layer{tokens, 72, 5, 40, 3};
    const Values exact = layer.exact();
    layer.hidden[0] = reference::kNan;
    run_alone(backend, [&](Trial& trial) {
      const lf::FusedExpertsArgs args = layer.experts_args(trial);
      run_gemm_op(trial, args);
      trial.expect_equal(args.out.as<bf16>().slice(0, 0, 1), Values(72, reference::kNan));
      trial.expect_close_after_gemm(args.out.as<bf16>().slice(0, 1, tokens),
                                    {exact.begin() + 72, exact.end()});
    });
  }
}

LANEFUSE_TEST(FusedExperts, IdsOutOfRangeThrowOnTheCpuAndGiveNanOnTheGpu) {
  MoeLayer<bf16> layer{5, 32, 4, 32, 2};
  layer.routing.ids = repeated({3, -1}, 10);
  const Values exact = layer.exact();
  layer.routing.ids = {0, 4, 0x1p32, 0, -2, 3, 1, -1, 3, -1};
  run_alone(backend, [&](Trial& trial) {
    lf::FusedExpertsArgs args = layer.experts_args<int64_t>(trial);
    args.expert_map = trial.input<int32_t>({4}, {0, INT32_MAX, 2, 3});
    if (backend == Backend::kCuda) {
      run_gemm_op(trial, args);
      trial.expect_equal(args.out.as<bf16>().slice(0, 0, 4), Values(4UL * 32, reference::kNan));
      return trial.expect_close_after_gemm(args.out.as<bf16>().slice(0, 4, 5),
                                           {exact.end() - 32, exact.end()});
    }
    args.out = untouchable<bf16>(trial, {5, 32});
    expect_refusal([&] { run_gemm_op(trial, args); },
                   "fused_experts: expert_map[1] must be -1 or from 0 to 3");
    args.expert_map = {};
    expect_refusal([&] { run_gemm_op(trial, args); },
                   "fused_experts: topk_ids[0, 1] must be -1 or from 0 to 3, but is 4");
  });
}

LANEFUSE_TEST(FusedExperts, OnlyTheOutputMustFitInFp16) {
  struct Case {
    double gate_up;
    double down;
    Values weights;
    double result;  // For gate_up >= 4, where SiLU changes nothing; else silu(g) is g / 2.
  };
  const std::vector<Case> cases{{4, 16, {0.25, 0}, 32768},            // An expert's result overflows,
                                {4, 16, {1, -0.75}, 32768},           // also with its weight.
                                {64, 0x1p-10, {1, 0}, 2048},          // Its activations do,
                                {0x1p-18, 0x1p15, {1, 0}, 0x1p-13}};  // or underflow.
  for (const int64_t tokens : kTokenCounts) {
    for (const Case& each : cases) {
      MoeLayer<fp16> layer{tokens, 8, 2, 8, 2};
      std::ranges::fill(layer.hidden, 1);
      std::ranges::fill(layer.gate_up, each.gate_up);
      std::ranges::fill(layer.down, each.down);
      layer.routing = {repeated(each.weights, 2 * tokens), repeated({0, 1}, 2 * tokens)};
      expect_layer<fp16>(backend, Values(8 * tokens, each.result),
                         [&](Trial& trial) { return layer.experts_args(trial); });
    }
  }
}

LANEFUSE_TEST(FusedMoe, ANanLogitMakesOnlyItsTokenNan) {
  for_each_float_type([&]<class T>(T) {
    MoeLayer<T> layer{2, 32, 8, 24, 2};
    const Values exact = layer.exact();
    layer.logits[5] = reference::kNan;
    run_alone(backend, [&](Trial& trial) {
      const lf::FusedMoeArgs args = layer.moe_args(trial);
      run_gemm_op(trial, args);
      trial.expect_equal(args.out.as<T>().slice(0, 0, 1), Values(32, reference::kNan));
      trial.expect_close_after_gemm(args.out.as<T>().slice(0, 1, 2), {exact.begin() + 32, exact.end()});
    });
  });
}

LANEFUSE_TEST(FusedMoe, AnyExpertsAndChoices) {
  for (const auto& [experts, k] : {std::pair{1, 1}, {6, 6}, {60, 7}, {384, 8}, {1024, 32}}) {
    for (const int64_t tokens : {0, 1, 130}) check_moe(backend, MoeLayer<bf16>{tokens, 32, experts, 24, k});
  }
}

LANEFUSE_TEST(FusedMoe, ManyTokens) { check_moe(backend, MoeLayer<bf16>{8192, 32, 16, 24, 8}); }

LANEFUSE_TEST(FusedMoe, EveryTokenOnOneExpert) {
  MoeLayer<fp16> layer{1500, 64, 12, 40, 1};
  for (int64_t token = 0; token < layer.tokens; ++token) layer.logits[token * 12 + 7] = 5;
  layer.routing = {Values(1500, 1), Values(1500, 7)};
  check_moe(backend, layer);
}

LANEFUSE_TEST(FusedMoe, DeepSeeksRouterScaleAndSharedExpertInPlace) {
  for (const int64_t tokens : {1, 100}) {
    for_each_float_type([&]<class T>(T) {
      MoeLayer<T> layer{tokens, 56, 32, 32, 4};
      const Values bias = MoeLayer<float>::drawn(32, 5, 0.3);
      const Values shared = layer.drawn(tokens * 56, 6, 1);
      layer.routing = reference::top_k(layer.logits, 32, 4, true, true, {bias, 8, 3});
      Values exact = layer.exact();
      for (size_t i = 0; i < exact.size(); ++i) exact[i] = 2.5 * exact[i] + shared[i];
      for (const bool over_hidden : {false, true}) {
        expect_layer<T>(backend, exact, [&](Trial& trial) {
          lf::FusedMoeArgs args = layer.moe_args(trial);
          args.logits = trial.input({tokens, 32}, as<float>(layer.logits));
          args.scoring_func = lf::ScoringFunc::kSigmoid;
          args.correction_bias = trial.input({32}, as<float>(bias));
          args.num_groups = 8;
          args.top_groups = 3;
          args.routed_scaling_factor = 2.5F;
          args.shared_output = trial.input({tokens, 56}, as<T>(shared));
          args.out = trial.in_place({tokens, 56}, as<T>(over_hidden ? layer.hidden : shared));
          (over_hidden ? args.hidden : args.shared_output) = args.out;
          return args;
        });
      }
    });
  }
}

LANEFUSE_TEST(FusedMoe, RanksPartialSumsAddUpToTheLayer) {
  for (const int64_t tokens : {2, 400}) {
    for_each_float_type([&]<class T>(T) {
      const MoeLayer<T> layer{tokens, 64, 10, 32, 3};
      Values total(tokens * 64);
      for (const auto& held : {std::pair{0, 3}, {3, 4}, {4, 10}}) {
        std::vector<int32_t> map(10, -1);  // Each rank holds its experts in reverse.
        for (int id = held.first; id < held.second; ++id) map[id] = held.second - 1 - id;
        run_alone(backend, [&](Trial& trial) {
          lf::FusedMoeArgs args = layer.moe_args(trial);
          args.w_gate_up = args.w_gate_up.as<T>().slice(0, held.first, held.second).flip(0);
          args.w_down = args.w_down.as<T>().slice(0, held.first, held.second).flip(0);
          args.expert_map = trial.input({10}, map);
          run_gemm_op(trial, args);
          std::ranges::transform(total, to_doubles(trial.values(args.out.as<T>())), total.begin(),
                                 std::plus<>());
        });
      }
      EXPECT_LE(lf::detail::worst_gemm_error<T>(total, layer.exact(), 64).over_bound, 1);
    });
  }
}

LANEFUSE_TEST(FusedMoe, TheSameBitsOnEveryRunAndThreadCount) {
  for (const int64_t tokens : {2, 500}) {
    const MoeLayer<bf16> layer{tokens, 264, 6, 200, 2};
    std::vector<Values> results;
    for (const int threads : {1, 2, 7}) {
      run_alone(backend, [&](Trial& trial) {
        lf::FusedMoeArgs args = layer.moe_args(trial);
        args.scratch = trial.scratch(scratch_bytes(args));
        trial.run([&]<class Stream>(Stream stream) {
          if constexpr (std::same_as<Stream, lf::CpuStream>) stream.threads = threads;
          lf::fused_moe(stream, args);
        });
        results.push_back(to_doubles(trial.values(args.out.as<bf16>())));
      });
      EXPECT_TRUE(results.back() == results.front()) << threads << " threads";
    }
  }
}

TEST(FusedMoe, ScratchHoldsNoPaddingForExperts) {
  for (const int64_t tokens : {1, 4096}) {
    const lf::FusedMoeArgs args{.hidden = {nullptr, lf::DType::bf16, {tokens, 7168}},
                                .w_down = {nullptr, lf::DType::bf16, {384, 7168, 2048}},
                                .top_k = 8};
    const int64_t rows = tokens * 8 * (7168 + 2048) * 2;
    const int64_t indices = tokens * 8 * 16 + int64_t{384} * 4 * (2 + tokens / 64);
    EXPECT_GE(scratch_bytes(args), rows);
    EXPECT_LE(scratch_bytes(args), rows + indices + 1024);
  }
}

LANEFUSE_TEST(FusedMoe, Objects) {
  const auto gelu = lf::ExpertActivation::kGelu;
  const lf::FusedMoeFwdOp moe({.hidden_size = 32,
                               .top_k = 2,
                               .scoring_func = lf::ScoringFunc::kSigmoid,
                               .renormalize = true,
                               .num_groups = 3,
                               .top_groups = 2,
                               .activation = gelu,
                               .routed_scaling_factor = 3});
  const lf::FusedExpertsFwdOp experts(
      {.top_k = 2, .ffn_size = 24, .activation = gelu, .routed_scaling_factor = 3});
  for (const int64_t tokens : {3, 400, 3}) {
    MoeLayer<float> layer{tokens, 32, 6, 24, 2};
    const Values bias = layer.drawn(6, 5, 0.3);
    layer.routing = reference::top_k(layer.logits, 6, 2, true, true, {bias, 3, 2});
    const reference::Routing unmapped = layer.routing;
    std::ranges::replace(layer.routing.ids, 5, -1);
    Values exact = layer.exact(reference::gelu);
    for (size_t i = 0; i < exact.size(); ++i) exact[i] = 3 * exact[i] + layer.hidden[i];
    layer.routing = unmapped;
    run_alone(backend, [&](Trial& trial) {
      const lf::FusedMoeArgs a = layer.moe_args(trial);
      const lf::FusedExpertsArgs b = layer.experts_args(trial);
      const auto map = trial.input<int32_t>({6}, {0, 1, 2, 3, 4, -1});
      trial.run([&](auto stream) {
        moe.forward(stream, a.hidden, a.logits, a.w_gate_up, a.w_down, a.out,
                    trial.scratch(moe.scratch_bytes(a.hidden, a.w_down)), trial.input({6}, as<float>(bias)),
                    map, a.hidden);
        experts.forward(stream, b.hidden, b.topk_weights, b.topk_ids, b.w_gate_up, b.w_down, b.out,
                        trial.scratch(experts.scratch_bytes(b.topk_ids, b.w_down)), map, b.hidden);
      });
      trial.expect_close_after_gemm(a.out.as<float>(), exact);
      trial.expect_close_after_gemm(b.out.as<float>(), exact);
    });
  }
  EXPECT_EQ(moe.plan_count(), 2);
  EXPECT_EQ(experts.plan_count(), 2);
}

}  // namespace
