#include <bit>
#include <random>

#include "../../../fixtures/reference/tensor_core.h"
#include "../../shipped_ops.h"

// The order in which a matrix product is added up.

namespace {

using lf::Matching;

/// x times the transpose of w, unrounded. A CPU matches `unit`, if there is one.
template <class T>
Values sums_of(Trial& trial, const lf::View<const T>& x, const lf::View<const T>& w,
               std::optional<Matching> unit = {}, int threads = 0) {
  const auto sums = trial.output<float>({x.shape()[0], w.shape()[0]});
  trial.run([&]<class Stream>(Stream stream) {
    if constexpr (std::same_as<Stream, lf::CpuStream>) stream = {threads, unit.value_or(stream.matching)};
    lf::linear(stream, {x, w, sums});
  });
  return to_doubles(trial.values(sums));
}

template <class T>
lf::View<const T> matrix(Trial& trial, const std::vector<T>& values, int64_t rows) {
  return trial.input({rows, std::ssize(values) / rows}, values);
}

/// Of both signs, with exponents between `low` and `high`. One in `rarity` is taken from `specials`.
template <class T>
std::vector<T> spread(unsigned seed, int64_t count, int low, int high, const Values& specials = {0},
                      unsigned rarity = 8) {
  std::mt19937 random(seed);
  Values values(count);
  for (double& value : values) {
    const double fraction = 1 + static_cast<double>(random() % (1 << 23)) * 0x1p-23;
    const int exponent = low + static_cast<int>(random() % (high - low + 1));
    value = std::ldexp(random() % 2 == 0 ? fraction : -fraction, exponent);
    if (random() % rarity == 0) value = specials[random() % specials.size()];
  }
  return as<T>(values);
}

template <class T>
void expect_the_models_bits(Backend backend, const std::vector<T>& x, const std::vector<T>& w, int64_t rows,
                            int64_t width) {
  const Values a = to_doubles(x);
  const Values b = to_doubles(w);
  const size_t depth = x.size() / rows;
  const auto expect = [&](const Values& got, Matching matching) {
    const auto unit =
        matching == Matching::kHopper ? reference::Unit{16, 25, -133} : reference::Unit{8, 24, -132};
    for (size_t i = 0; i < got.size(); ++i) {
      const auto row = std::span(a).subspan(i / width * depth, depth);
      const auto column = std::span(b).subspan(i % width * depth, depth);
      const double expected =
          std::same_as<T, float>
              ? reference::chained_float_sum(row, column)
              : reference::tensor_core_sum(row, column, std::same_as<T, fp16> ? -14 : -126, unit);
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(got[i])
                                       : std::bit_cast<uint64_t>(got[i]) == std::bit_cast<uint64_t>(expected))
          << "sum " << i << " of " << rows << " by " << width << " by " << depth << " in "
          << lf::kDTypeOf<T> << " with steps of " << unit.products << " is " << std::hexfloat << got[i]
          << ", not " << expected;
    }
  };
  // That holds a GPU to the CPU, and this the CPU to the model.
  compare(backend, [&](Trial& trial) { sums_of(trial, matrix(trial, x, rows), matrix(trial, w, width)); });
  if (backend != Backend::kCpu) return;
  run_alone(backend, [&](Trial& trial) {
    for (const Matching unit : {Matching::kHopper, Matching::kAmpere})
      expect(sums_of(trial, matrix(trial, x, rows), matrix(trial, w, width), unit), unit);
  });
}

TEST(Matching, EachUnitKeepsItsOwnBitsOfATermAndAnUnknownOneIsRefused) {
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  Values terms(16, 0x1p-25);
  terms[0] = 1;
  run_alone(Backend::kCpu, [&](Trial& trial) {
    const auto sum = [&](Matching unit) {
      return sums_of(trial, matrix(trial, as<bf16>(terms), 1), matrix(trial, as<bf16>(Values(16, 1)), 1),
                     unit);
    };
    EXPECT_EQ(sum(Matching::kHopper), Values{1 + 0x3p-23});  // 15 quarters of the last bit, cut toward zero.
    EXPECT_EQ(sum(Matching::kAmpere), Values{1});
    expect_refusal([&] { sum(Matching{9}); },
                   "the stream's matching must be one of its enum's values, but is 9");
  });
}

LANEFUSE_TEST(Matching, RaggedShapes) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t depth : {0, 1, 7, 8, 17, 33, 512, 1031, 1096}) {
      for (const auto& [rows, width] : {std::pair<int64_t, int64_t>{1, 1}, {3, 131}, {50, 19}})
        expect_the_models_bits(backend, spread<T>(1, rows * depth, -4, 2), spread<T>(2, width * depth, -9, 0),
                               rows, width);
    }
  });
}

LANEFUSE_TEST(Matching, EveryMagnitude) {
  for_each_float_type([&]<class T>(T) {
    const int limit = std::same_as<T, fp16> ? 25 : 134;
    unsigned seed = 0;
    for (int low = -limit; low < limit; low += 5) {
      for (const int range : {0, 6, 40}) {
        const int64_t rows = low % 2 == 0 ? 2 : 17;  // Through mma.sync and through wgmma.
        const auto x = spread<T>(++seed, rows * 40, low, low + range);
        auto w = spread<T>(++seed, int64_t{18} * 40, low, low + range);
        const auto near_one = spread<T>(++seed, int64_t{17} * 40, -1, 1, {0, -0.0}, 2);
        w.insert(range == 0 ? w.begin() : w.end(), near_one.begin(), near_one.end());
        expect_the_models_bits(backend, x, w, rows, 35);
      }
    }
  });
}

LANEFUSE_TEST(Matching, InfinitiesNanAndSumsPast32Bits) {
  for_each_float_type([&]<class T>(T) {
    const Values specials{0, 0, INFINITY, -INFINITY, NAN};
    for (const int64_t rows : {8, 40}) {
      expect_the_models_bits(backend, spread<T>(1, rows * 56, -2, 2, specials, 60),
                             spread<T>(2, int64_t{40} * 56, -2, 2, specials, 60), rows, 40);
    }
    for (const double sign : {1, -1}) {
      Values large(32, 2 - 0x1p-7);
      std::fill_n(large.begin(), 15, 0);
      large[15] = 1;
      expect_the_models_bits(backend, as<T>(large), as<T>(Values(32, sign * large.back())), 1, 1);
    }
  });
}

LANEFUSE_TEST(Products, LongSumsOfOneSignDriftByAtMostABitForEachProduct) {
  constexpr int64_t kDepth = 16'384;
  const auto w = random_values<bf16>(8 * kDepth, 1, 1);
  Values exact(8);
  for (size_t i = 0; i < w.size(); ++i) exact[i / kDepth] += std::pow(static_cast<float>(w[i]), 2);
  compare_products(backend, [&](Trial& trial) {
    const Values got = sums_of(trial, matrix(trial, w, 8), matrix(trial, w, 8));
    for (size_t i = 0; i < exact.size(); ++i) EXPECT_NEAR(got[i * 9] / exact[i], 1, kDepth * 0x1p-23);
  });
}

/// The last of `counts` is all rows. Each gets its own call, also with the weights transposed.
template <class T>
void expect_the_same_rows(Backend backend, std::initializer_list<int64_t> counts, int64_t width,
                          int64_t depth) {
  const int64_t rows = std::max(counts);
  const auto x = spread<T>(1, rows * depth, -4, 2);
  const auto pattern = spread<T>(2, 100'003, -9, 0);
  std::vector<T> w(width * depth);
  for (size_t i = 0; i < w.size(); ++i) w[i] = pattern[i % pattern.size()];
  compare_products(backend, [&](Trial& trial) {
    const auto tokens = matrix(trial, x, rows);
    Values all;
    for (const bool is_transposed : {false, true}) {
      const auto weights = weights_in(trial, {width, depth}, w, is_transposed);
      if (all.empty()) all = sums_of(trial, tokens, weights);
      for (const int64_t count : counts) {
        if (count == rows && !is_transposed) continue;
        const Values some = sums_of(trial, tokens.slice(0, rows - count, rows), weights, {}, 1 + count % 3);
        EXPECT_TRUE(std::equal(some.begin(), some.end(), all.end() - count * width))
            << count << " rows by " << width << " by " << depth << " in " << lf::kDTypeOf<T>;
      }
    }
  });
}

LANEFUSE_TEST(Products, ARowsBitsDependOnNeitherBatchNorThreadsNorStrides) {
  for_each_float_type([&]<class T>(T) {
    expect_the_same_rows<T>(backend, {1, 2, 4, 5, 9, 16, 17, 25, 33, 101, 530}, 40, 4200);
    expect_the_same_rows<T>(backend, {1, 3, 20, 70, 130, 260}, 4104, 72);
  });
  // These fill a GPU with each of its larger tiles.
  expect_the_same_rows<bf16>(backend, {20, 50, 100, 150, 330}, 16'904, 136);
}

LANEFUSE_TEST(Products, WeightsThatAClusterShares) { expect_the_same_rows<bf16>(backend, {97}, 2056, 8200); }

}  // namespace
