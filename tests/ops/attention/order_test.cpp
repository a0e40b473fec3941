#include "../../../fixtures/reference/tensor_core.h"
#include "shipped_attention.h"

namespace {

LANEFUSE_TEST(AttentionOrder, APositionHasTheSameBitsHoweverItIsCut) {
  for_each_float_type([&]<class T>(T) {
    for (const reference::Attention& options :
         {reference::Attention{4, 1, 64},
          {.heads = 3, .kv_heads = 3, .size = 20, .window = 600, .softcap = 3.0F, .sinks = {1, 2, 9}}}) {
      const Text<T> text{options, 1100};
      compare_products(backend, [&](Trial& trial) { expect_any_cut_alike(trial, text, kShipped); });
    }
  });
}

LANEFUSE_TEST(AttentionOrder, WideHeads) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t size : {128, 256}) {
      const Text<T> text{{2, 1, size}, 530};
      compare_products(backend, [&](Trial& trial) { expect_any_cut_alike(trial, text, kShipped); });
    }
  });
}

LANEFUSE_TEST(AttentionOrder, AHiddenValueThatIsNotFiniteReachesNoQuery) {
  // Rows that see one are redone one by one.
  const auto spoilt = wants_few_lengths() ? std::vector<int64_t>{596} : std::vector<int64_t>{10, 300, 596};
  for_each_float_type([&]<class T>(T) {
    Text<T> text{{.heads = 2, .kv_heads = 1, .size = 16, .window = 100}, 600};
    for (const int64_t position : spoilt) {
      text.v[position * 16] = NAN;
      text.v[position * 16 + 1] = HUGE_VAL;
    }
    compare_products(backend, [&](Trial& trial) {
      expect_any_cut_alike(trial, text, kShipped);
      const std::vector<Chunk> beside{{0, 10}, {110, 300}, {400, 596}};
      const Values whole = results_of(trial, text.call(trial, {{0, 600}}), kShipped);
      EXPECT_LE(
          lf::detail::worst_gemm_error<T>(text.part_of(whole, beside), text.exact(beside), 16).over_bound, 1);
      for (const int64_t position : spoilt)
        EXPECT_TRUE(std::isnan(whole[position * 32]) && whole[position * 32 + 1] == HUGE_VAL) << position;
    });
  });
}

/// Early rows are in range, later ones overflow in a segment or only as those are joined, and the last have
/// left the huge values behind.
LANEFUSE_TEST(AttentionOrder, RowsWhoseSumsOverflow) {
  const auto check = [&]<class T>(T) {
    Text<T> text{{.heads = 2, .kv_heads = 1, .size = 40, .window = 300, .softcap = 1.0F, .sinks = {1, 2}},
                 1100};
    for (int64_t position = 400; position < 624; ++position) text.v[position * 40 + 33] = 0x1p122;
    compare_products(backend, [&](Trial& trial) {
      expect_any_cut_alike(trial, text, kShipped);
      const lf::Attention<T> call = text.call(trial, {{400, 1100}});
      results_of(trial, call, kShipped);
      trial.expect_close_after_gemm(call.out, text.exact({{400, 1100}}));
    });
  };
  check(bf16{});
  check(float{});
}

/// A GPU's blocks then do rows again between fresh tiles.
LANEFUSE_TEST(AttentionOrder, HiddenValuesAmongManyTiles) {
  Text<bf16> text{{.heads = 60, .kv_heads = 60, .size = 8, .window = 2}, 700};
  const Values clean = text.exact({{0, 700}});
  const auto is_nan_at = [](int64_t position, int64_t head) {
    return head % 19 == 0 && position % 301 == 50;
  };
  for (int64_t i = 0; i < std::ssize(text.v); ++i) {
    if (is_nan_at(i / 480, i / 8 % 60)) text.v[i] = NAN;
  }
  compare_products(backend, [&](Trial& trial) {
    Values got = results_of(trial, text.call(trial, {{0, 700}}), kShipped);
    for (int64_t i = 0; i < std::ssize(got); ++i) {
      const bool sees_nan = is_nan_at(i / 480, i / 8 % 60) || is_nan_at(i / 480 - 1, i / 8 % 60);
      ASSERT_EQ(std::isnan(got[i]), sees_nan) << "element " << i;
      if (sees_nan) got[i] = clean[i];
    }
    EXPECT_LE(lf::detail::worst_gemm_error<bf16>(got, clean, 8).over_bound, 1);
  });
}

LANEFUSE_TEST(AttentionOrder, ZerosHaveOneSign) {
  for_each_float_type([&]<class T>(T) {
    Text<T> text{{.heads = 1, .kv_heads = 1, .size = 1, .scale = 1.0F}, 600};
    for (int64_t i = 0; i < text.length; ++i) {
      text.q[i] = 1;
      text.k[i] = i < 128 ? -200 : 0;
      text.v[i] = i < 128 ? -1 : -0.0;
    }
    compare_products(backend, [&](Trial& trial) {
      EXPECT_TRUE(have_same_bits(results_of(trial, text.call(trial, {{128, 600}}), kShipped), Values(472)));
    });
  });
}

/// Scratch has room for the partials of the first two sequences only.
LANEFUSE_TEST(AttentionOrder, SequencesThatAreLeftWholeForLackOfRoom) {
  constexpr int64_t kLength = 48 * 512;
  constexpr int64_t kHeads = 1100;
  compare_products(backend, [](Trial& trial) {
    const auto keys =
        trial.input({1, kLength, 1, 1}, random_values<float>(kLength)).broadcast_to({3, kLength, 1, 1});
    const lf::Attention<float> call{
        trial.input({1, 1, kHeads, 1}, random_values<float>(kHeads)).broadcast_to({3, 1, kHeads, 1}), keys,
        keys, trial.output<float>({3, 1, kHeads, 1})};
    const Values got = results_of(trial, call, kShipped, 2);
    EXPECT_TRUE(have_same_bits({got.begin(), got.begin() + kHeads}, {got.end() - kHeads, got.end()}));
  });
}

/// The last position's result for one head, as docs/attention.md words it.
template <class T>
Values by_the_documented_order(const Text<T>& text, reference::Unit unit) {
  const int64_t size = text.options.size;
  const auto product = [&](std::span<const double> a, std::span<const double> b, float before) {
    return std::same_as<T, float>
               ? reference::chained_float_sum(a, b, before)
               : reference::tensor_core_sum(a, b, std::same_as<T, fp16> ? -14 : -126, unit, before);
  };
  const float scale = text.options.scale.value_or(1);
  const auto decay = [&](float x) { return x * scale < -86 ? 0 : lf::detail::QuickExp{}.exec(x * scale); };
  const int top_power = std::same_as<T, fp16> ? 15 : 0;
  const auto weight_of = [&](float x) {
    if (std::same_as<T, float>) return decay(x);
    const double power = std::rint(double{x} * (scale * std::numbers::log2e_v<float>)*1024) / 1024;
    return static_cast<float>(static_cast<T>(static_cast<float>(std::exp2(power + top_power))));
  };
  struct State {
    float top = -INFINITY;
    std::vector<float> sums;  // The last is that of the weights.
  };
  State all{.sums = std::vector<float>(size + 1)};
  for (int64_t first = 0; first < text.length; first += 512) {
    State own{.sums = std::vector<float>(size + 1)};
    std::array<float, 16> chains{};
    for (int64_t block = first; block < std::min(first + 512, text.length); block += 128) {
      std::vector<float> scores;
      for (int64_t key = block; key < std::min(block + 128, text.length); ++key) {
        scores.push_back(
            product({text.query(text.length - 1), size_t(size)}, {&text.k[key * size], size_t(size)}, 0));
      }
      const float before = std::exchange(own.top, std::max(own.top, std::ranges::max(scores)));
      for (float& sum : own.sums) sum *= decay(before - own.top);
      for (float& chain : chains) chain *= decay(before - own.top);
      Values weights;
      for (const float score : scores) {
        const float weight = weight_of(score - own.top);
        chains[weights.size() % 16] += weight;
        weights.push_back(weight);
      }
      for (int64_t x = 0; x < size; ++x) {
        Values column(weights.size());
        for (size_t i = 0; i < column.size(); ++i) column[i] = text.v[(block + i) * size + x];
        own.sums[x] = product(weights, column, own.sums[x]);
      }
    }
    for (size_t half = 1; half < 16; half *= 2) {
      for (size_t i = 0; i < 16; i += 2 * half) chains[i] += chains[i + half];
    }
    own.sums[size] = chains[0];
    const float before = std::exchange(all.top, std::max(all.top, own.top));
    for (int64_t x = 0; x <= size; ++x)
      all.sums[x] = std::fma(all.sums[x], decay(before - all.top), own.sums[x] * decay(own.top - all.top));
  }
  Values out(size);
  for (int64_t x = 0; x < size; ++x)
    out[x] = static_cast<float>(static_cast<T>(all.sums[x] * (1 / all.sums[size])));
  return out;
}

TEST(AttentionOrder, AMatchingCpuFollowsTheDocumentedOrder) {
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  for_each_float_type([]<class T>(T) {
    const Text<T> text{{.heads = 1, .kv_heads = 1, .size = 200, .scale = 0.1F}, 1300};
    run_alone(Backend::kCpu, [&](Trial& trial) {
      for (const auto& [matching, unit] : {std::pair{lf::Matching::kHopper, reference::Unit{16, 25, -133}},
                                           {lf::Matching::kAmpere, {8, 24, -132}}}) {
        const auto launch = [own = matching]<class Stream>(Stream stream, const auto&... rest) {
          if constexpr (std::same_as<Stream, lf::CpuStream>) stream.matching = own;
          kShipped(stream, rest...);
        };
        EXPECT_TRUE(have_same_bits(results_of(trial, text.call(trial, {{1299, 1300}}), launch),
                                   by_the_documented_order(text, unit)))
            << lf::kDTypeOf<T>;
      }
    });
  });
}

}  // namespace
