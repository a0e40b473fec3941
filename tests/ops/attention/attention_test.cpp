#include "../../small_stack.h"
#include "shipped_attention.h"

namespace {

template <class T>
void expect_float64(Backend backend, const Text<T>& text, const std::vector<Chunk>& chunks,
                    Storage storage = {}) {
  const Values exact = text.exact(chunks);
  compare_products(backend, [&](Trial& trial) {
    const lf::Attention<T> call = text.call(trial, chunks, storage);
    results_of(trial, call, kShipped);
    trial.expect_close_after_gemm(call.out, exact);
  });
}

LANEFUSE_TEST(Attention, EachSideOfEveryBoundary) {
  std::vector<Chunk> chunks{{0, 0}, {-2, 0}, {-3, 2}, {0, 1}};
  for (const int64_t edge : {16, 32, 64, 128, 256, 512, 1024}) {
    for (const int64_t end : {edge - 1, edge, edge + 1}) chunks.push_back({end - 2, end});
  }
  for_each_float_type([&]<class T>(T) {
    for (const int64_t page_size : {0, 16, 48})
      expect_float64(backend, Text<T>{{4, 2, 64}, 1025}, chunks, {page_size});
  });
}

LANEFUSE_TEST(Attention, AnyHeadSizeAndGrouping) {
  for_each_float_type([&]<class T>(T) {
    for (const auto& [heads, kv_heads, size] : {std::array<int64_t, 3>{1, 1, 3},
                                                {7, 1, 40},
                                                {3, 3, 65},
                                                {6, 2, 128},
                                                {2, 1, 200},
                                                {2, 2, 256},
                                                {100, 1, 8}}) {
      expect_float64(backend, Text<T>{{heads, kv_heads, size}, 600}, {{0, heads > 8 ? 3 : 70}, {599, 600}});
    }
  });
}

LANEFUSE_TEST(Attention, EachOption) {
  const Values sinks{-HUGE_VAL, 0, 3, 20};
  const std::vector<reference::Attention> all{{.heads = 4, .kv_heads = 2, .size = 32, .causal = false},
                                              {.heads = 4, .kv_heads = 2, .size = 32, .scale = -0.5F},
                                              {.heads = 4, .kv_heads = 2, .size = 32, .scale = 0.0F},
                                              {.heads = 4, .kv_heads = 2, .size = 32, .window = 1},
                                              {.heads = 4, .kv_heads = 2, .size = 32, .window = 130},
                                              {.heads = 4, .kv_heads = 2, .size = 32, .softcap = 1.5F},
                                              {.heads = 4,
                                               .kv_heads = 2,
                                               .size = 32,
                                               .scale = 1.0F,
                                               .window = 600,
                                               .softcap = 12.0F,
                                               .sinks = sinks}};
  for_each_float_type([&]<class T>(T) {
    for (reference::Attention options : all) {
      if (!options.sinks.empty() && std::same_as<T, fp16>)
        options.sinks.back() = 12;  // Or results are subnormal.
      expect_float64(backend, Text<T>{options, 1100}, {{-2, 40}, {1098, 1100}, {-1, 0}, {490, 530}}, {16, 5});
    }
  });
}

LANEFUSE_TEST(Attention, AnyStrides) {
  for_each_float_type([&]<class T>(T) {
    for (const Placement& placement : kPlacements)
      expect_float64(backend, Text<T>{{4, 2, 64}, 600}, {{250, 270}, {599, 600}}, {.placement = placement});
  });
}

LANEFUSE_TEST(Attention, UnpackedQueriesAndKeysThatLieByHead) {
  const Text<bf16> text{{4, 2, 64}, 640};
  for (const int64_t queries : {1, 40}) {
    compare_products(backend, [&](Trial& trial) {
      const auto by_head = [&](const Values& values) {
        Values stored(values.size());
        for (int64_t i = 0; i < std::ssize(values); ++i)
          stored[(i / 64 % 2 * 640 + i / 128) * 64 + i % 64] = values[i];
        return trial.input({1, 2, 640, 64}, as<bf16>(stored)).transpose(1, 2).broadcast_to({2, 640, 2, 64});
      };
      const Values q(text.q.end() - queries * text.query_size(), text.q.end());
      const lf::Attention<bf16> call{trial.input({2, queries, 4, 64}, as<bf16>(repeated(q, 2 * q.size()))),
                                     by_head(text.k), by_head(text.v),
                                     trial.output<bf16>({2, queries, 4, 64})};
      results_of(trial, call, kShipped);
      trial.expect_close_after_gemm(call.out, text.exact({{640 - queries, 640}, {640 - queries, 640}}));
    });
  }
}

LANEFUSE_TEST(Attention, ALongSequence) {
  const int64_t length = wants_few_lengths() ? 4608 : 131'072;
  for_each_float_type([&]<class T>(T) {
    Text<T> text{{2, 1, 8}, length};
    for (double& value : text.v) value = std::abs(value);  // Sums that don't cancel drift the most.
    expect_float64(backend, text, {{length - 1, length}, {length - 33, length}}, {64});
  });
}

LANEFUSE_TEST(Attention, ManyTinyValuesKeepTheirDigits) {
  const int64_t length = wants_few_lengths() ? 4608 : 131'072;
  Text<float> text{{1, 1, 8}, length};
  for (double& value : text.v) value = static_cast<float>((1 + std::abs(value)) * 1e-37);
  expect_float64(backend, text, {{length - 1, length}});
}

LANEFUSE_TEST(Attention, ScoresOfTenThousand) {
  for_each_float_type([&]<class T>(T) {
    for (const double sign : {1, -1}) {
      Text<T> text{{.heads = 1, .kv_heads = 1, .size = 2, .scale = 1.0F}, 1100};
      for (int64_t i = 0; i < text.length; ++i) {
        text.q[2 * i] = 100 * sign;
        text.q[2 * i + 1] = 1;
        text.k[2 * i] = i > 600 && i % 3 == 0 ? -100 : 100;
        text.k[2 * i + 1] = static_cast<double>(i % 5);
        text.v[2 * i] = 1;
      }
      expect_float64(backend, text, {{0, 3}, {590, 610}, {1099, 1100}});
    }
  });
}

LANEFUSE_TEST(Attention, HugeScoresPickTheGreatest) {
  for_each_float_type([&]<class T>(T) {
    Text<T> text{{.heads = 1, .kv_heads = 1, .size = 8, .scale = 1234.567F}, 1100};
    for (double& value : text.q) value *= 4096;
    for (double& value : text.k) value *= 4096;
    expect_float64(backend, text, {{0, 3}, {590, 610}, {1099, 1100}});
  });
}

LANEFUSE_TEST(Attention, AHugeScaleOnProductsOfZero) {
  for_each_float_type([&]<class T>(T) {
    Text<T> text{{.heads = 1, .kv_heads = 1, .size = 8, .scale = 3e38F}, 40};
    std::ranges::fill(text.q, 0);
    expect_float64(backend, text, {{0, 40}});
  });
}

/// More sequences and more tiles than a GPU has multiprocessors, and heads that don't fill its last band.
LANEFUSE_TEST(Attention, ManyTasks) {
  std::vector<Chunk> singles;
  for (int64_t end = 1; end < 1400; end += 9) singles.push_back({end - 1, end});
  expect_float64(backend, Text<bf16>{{6, 3, 8}, 1400}, singles, {32});
  expect_float64(backend, Text<bf16>{{6, 3, 8}, 1400}, {singles.end() - 30, singles.end()});
  expect_float64(backend, Text<bf16>{{7 * 40, 7, 8}, 150}, {{0, 150}});
}

LANEFUSE_TEST(Attention, SmallWeightsCountInHalfPrecision) {
  Text<fp16> text{{.heads = 1, .kv_heads = 1, .size = 1, .scale = 1.0F}, 500};
  text.q.assign(500, 1);
  text.k.assign(500, -18);
  text.v.assign(500, 30'000);
  text.k[0] = text.v[0] = 0;
  expect_float64(backend, text, {{499, 500}});
}

template <class T>
void expect_mean_of_equal_values(Backend backend, double value) {
  Text<T> text{{.heads = 1, .kv_heads = 1, .size = 8}, 1100};
  for (int64_t i = 0; i < std::ssize(text.v); ++i) {
    text.q[i] = i / 8 % 2 == 0 ? 0 : text.q[i];
    text.v[i] = static_cast<float>(static_cast<T>(static_cast<float>(i % 2 == 0 ? value : -value)));
  }
  expect_float64(backend, text, {{wants_few_lengths() ? 1088 : 0, 1100}});
  expect_float64(backend, text, {{998, 999}, {1099, 1100}});
}

LANEFUSE_TEST(Attention, ValuesAtBothEndsOfTheRange) {
  for (const double value : {0x1p-126, 1e-36, 1e36, 0x1.fep127})
    expect_mean_of_equal_values<bf16>(backend, value);
  for (const double value : {0x1p-126, 1e-36, 1e36, 0x1.fffffep127})
    expect_mean_of_equal_values<float>(backend, value);
  expect_mean_of_equal_values<fp16>(backend, 65'504);
}

LANEFUSE_TEST(Attention, AStaleTailAndTheCausalCorner) {
  for_each_float_type([&]<class T>(T) {
    const Text<T> text{{1, 1, 1}, 4, {0, 0, 0, 0}, {1, 1, 1, 1}, {1, 2, 3, 4}};
    compare_products(backend, [&](Trial& trial) {
      EXPECT_EQ(results_of(trial, text.call(trial, {{2, 3}}, {16}), kShipped), Values{2});
      EXPECT_EQ(results_of(trial, text.call(trial, {{2, 4}}), kShipped), (Values{2, 2.5}));
    });
  });
}

LANEFUSE_TEST(Attention, QueriesWithoutKeysGiveZero) {
  compare_products(backend, [](Trial& trial) {
    const auto q = trial.input({5, 2, 8}, random_values<bf16>(80));
    const auto none = trial.input({1, 0, 1, 8}, std::vector<bf16>());
    lf::Attention<bf16> call{q, none, none, trial.output<bf16>({5, 2, 8})};
    call.query_starts = trial.input({2}, std::vector{0, 3});  // The last two are in no sequence.
    EXPECT_TRUE(have_same_bits(results_of(trial, call, kShipped), Values(80)));
    call.q = q.slice(0, 0, 0);
    call.out = call.out.slice(0, 0, 0);
    call.query_starts = trial.input({2}, std::vector{0, 0});
    EXPECT_EQ(results_of(trial, call, kShipped), Values());
  });
}

LANEFUSE_TEST(Attention, AScoreOfNanOrInfinityGivesNan) {
  for_each_float_type([&]<class T>(T) {
    for (const double special : {double{NAN}, HUGE_VAL}) {
      Text<T> text{{1, 1, 1}, 1100};
      text.q.assign(1100, 1);
      text.k[600] = special;
      compare_products(backend, [&](Trial& trial) {
        const Values got = results_of(trial, text.call(trial, {{599, 601}, {1099, 1100}}), kShipped);
        EXPECT_THAT(got,
                    testing::ElementsAre(testing::Not(testing::IsNan()), testing::IsNan(), testing::IsNan()));
      });
    }
  });
}

TEST(Attention, RunsOnASmallStack) {
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  on_small_stack([] {
    for_each_float_type([]<class T>(T) {
      const Text<T> text{{2, 1, 256}, 600};
      run_alone(Backend::kCpu, [&](Trial& trial) {
        const lf::Attention<T> call = text.call(trial, {{0, 5}, {599, 600}}, {16});
        results_of(trial, call, kShipped, 2);
        trial.expect_close_after_gemm(call.out, text.exact({{0, 5}, {599, 600}}));
      });
    });
  });
}

TEST(Attention, ScratchIsBoundedAndPrefillNeedsNextToNone) {
  const auto bytes = [](int64_t batch, int64_t queries, int64_t keys) {
    const auto view = [](const lf::Dims& shape) { return lf::ConstAnyView(nullptr, lf::DType::bf16, shape); };
    return lf::scratch_bytes(lf::AttentionArgs{view({batch, queries, 32, 128}), view({batch, keys, 8, 128})});
  };
  EXPECT_LE(bytes(1, 131'072, 131'072), 128);
  EXPECT_LE(bytes(1, 1, 131'072), 5 << 20);
  EXPECT_LE(bytes(1024, 16, 131'072), 70 << 20);
}

}  // namespace
