#include <lanefuse/core/execution_model/scratch_sizes.h>

#include "../small_stack.h"
#include "../support.h"
#include "language_kernels.h"

namespace {

void check_steered(Backend backend, int64_t rows, int64_t length, Placement placement = {}) {
  SCOPED_TRACE(length);
  // The positives come last, so no window but that one has the row's own results.
  Values x(rows * length, -0x1p30);
  Values y;
  Values facts;
  for (int64_t row = 0; row < rows; ++row) {
    const double best = std::ldexp(1.5, static_cast<int>(2 + row));
    x[(row + 1) * length - 3] = 1;
    x[(row + 1) * length - 2] = best;
    for (int64_t i = 0; i < length; ++i)
      y.push_back(std::ldexp(x[row * length + i], static_cast<int>(-3 - row)));
    const auto sum = static_cast<float>(1 + best - 0x1p30 * static_cast<double>(length - 2));
    facts.insert(facts.end(), {std::floor(static_cast<double>(length) / 2), static_cast<double>(3 + row),
                               best, sum / static_cast<float>(length)});
  }
  compare(backend, [&](Trial& trial) {
    const auto dense = trial.input({rows, length}, as<float>(x));
    const auto in_place = trial.in_place({rows, length}, as<float>(x), placement);
    const auto out = trial.output<float>({rows, 4});
    trial.run([&]<class S>(S stream) {
      Language<S>::steered_by_reductions(stream, in_place, dense.data(), in_place, out);
    });
    trial.expect_equal(in_place, y);
    trial.expect_equal(out, facts);
  });
}

LANEFUSE_TEST(Language, ReductionsSteerAlikeOnBothSidesOfEachKernelsLimit) {
  const bool few = wants_few_lengths();
  for (int64_t limit = 128; limit <= affordable(524'288); limit *= few ? 16 : 2) {
    for (const int64_t length : {limit, limit + 1, limit + 4}) check_steered(backend, 1, length);
    for (const int64_t length : {limit, limit + 1})
      check_steered(backend, few ? 1 : 3, length, {.column_stride = 2});
  }
}

LANEFUSE_TEST(Language, ReductionsSteerFromInsideALambda) {
  for (const int64_t length : {100, wants_few_lengths() ? 8193 : 131'073}) {
    std::vector<float> columns(length);
    std::iota(columns.begin(), columns.end(), 0);
    std::vector<float> x(length);
    x[7] = 1;
    x.back() = -1;
    compare(backend, [&](Trial& trial) {
      const auto row = trial.input({length}, x);
      const auto dense = trial.input({length}, columns);
      const auto total = trial.output<float>({1});
      trial.run(
          [&]<class S>(S stream) { Language<S>::steered_in_a_lambda(stream, row, dense.data(), total); });
      trial.expect_equal(total, {3.0 * static_cast<double>(7 + length - 1)});
    });
  }
}

TEST(Language, AProgramRunsOnASmallStack) {
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  on_small_stack([] {
    for (const int64_t length : {64, 100'000}) check_steered(Backend::kCpu, 1, length);
  });
}

/// Scales rows of ones. `scales` holds 10, 20, 30 and so on.
void expect_scaled(Trial& trial, const lf::Dims& rows, const lf::Dims& scales, const Values& factors,
                   int size, bool by_chain = false) {
  Values tens;
  while (std::ssize(tens) < count_of(scales)) tens.push_back(10.0 * static_cast<double>(tens.size() + 1));
  const lf::Dims shape = lf::detail::with_last(rows, 8);
  const auto x = trial.input(shape, std::vector<float>(count_of(shape), 1));
  const auto given = trial.input(scales, as<float>(tens));
  const auto y = trial.output<float>(shape);
  const auto sizes = trial.output<int32_t>(lf::detail::with_last(rows, 1));
  trial.run([&]<class S>(S stream) {
    (by_chain ? Language<S>::scale_rows_by_chain : Language<S>::scale_rows)(stream, x, given, y, sizes);
  });
  trial.expect_equal(y.slice(-1, 7, 8), factors);
  trial.expect_equal(sizes, Values(factors.size(), size));
}

LANEFUSE_TEST(Language, APerRowOfTheRowsShapeHasOneValueForEach) {
  compare(backend, [&](Trial& trial) {
    expect_scaled(trial, {3}, {3}, {10, 20, 30}, 1);
    expect_scaled(trial, {0}, {0}, {}, 1);
    expect_scaled(trial, {3, 1}, {3, 1}, {10, 20, 30}, 1);
    expect_scaled(trial, {1, 3}, {3}, {10, 20, 30}, 1);
    expect_scaled(trial, {2, 3}, {2, 3}, {10, 20, 30, 40, 50, 60}, 1);
    expect_scaled(trial, {2, 1, 2}, {2, 1, 2}, {10, 20, 30, 40}, 1);
    expect_scaled(trial, {3}, {3, 2}, {10, 30, 50}, 2);
    expect_scaled(trial, {3}, {1, 3}, {10, 10, 10}, 3);
    expect_scaled(trial, {3}, {1}, {10, 10, 10}, 1);
    expect_scaled(trial, {3}, {3, 1}, {10, 20, 30}, 1, true);

    const auto x = trial.input({3, 8}, std::vector<float>(24));
    const auto y = trial.output<float>({3, 8});
    const auto sizes = trial.output<int32_t>({3});
    trial.run([&]<class S>(S stream) { Language<S>::scale_rows(stream, x, x, y, sizes); });
    trial.expect_equal(sizes, {8, 8, 8});
  });
}

LANEFUSE_TEST(Language, APerRowThatCouldMeanEitherIsRefused) {
  run_alone(backend, [&](Trial& trial) {
    expect_refusal(
        [&] { expect_scaled(trial, {3}, {4}, {}, 0); },
        "execute_rows: PerRow operand 2 of shape [4] could mean one value for each of [3] rows, or 4 "
        "values that rows share; give it shape [3, 1] for the first, or broadcast it to [3, 4]");
    expect_refusal([&] { expect_scaled(trial, {3, 3}, {3, 3}, {}, 0); },
                   "give it shape [3, 3, 1] for the first, or broadcast it to [3, 3, 3]");
    expect_refusal([&] { expect_scaled(trial, {3}, {3}, {}, 0, true); }, "could mean one value for each");
  });
}

LANEFUSE_TEST(Language, AnInheritedHookDoesNotSkipADerivedExec) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({2, 64}, std::vector<float>(128, 1));
    const auto y = trial.output<float>({2, 64});
    trial.run([&]<class S>(S stream, TF fusion) { Language<S>::through_derived(stream, fusion, x, y); });
    trial.expect_equal(y, Values(128, 3));
  });
}

LANEFUSE_TEST(Language, ProductsCarryTheirExponents) {
  const Values factors{0x1p100, 1, 0x1p-100, 0x1p-100, 0x1p100};
  for (const int64_t length : {5, 40'000}) {
    std::vector<FloatPair> pairs;
    for (const float factor : as<float>(repeated(factors, length))) pairs.emplace_back(factor, 1 / factor);
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({length}, pairs);
      const auto running = trial.output<FloatPair>({length});
      const auto whole = trial.output<FloatPair>({1});
      const auto scratch = trial.scratch(lf::scan_scratch_bytes<FloatPair>(x.extent()));
      trial.run([&]<class S>(S stream) { Language<S>::products(stream, scratch, x, running, whole); });
      trial.expect_equal(
          running,
          repeated({0x1p100, 0x1p-100, 0x1p100, 0x1p-100, 1, 1, 0x1p-100, 0x1p100, 1, 1}, 2 * length));
      trial.expect_equal(whole, {1, 1});
    });
  }
}

LANEFUSE_TEST(Language, AScanOfWideValues) {
  Counters step;
  std::iota(step.begin(), step.end(), 1);
  for (const int64_t length : {100, 1024, 1280, 9000}) {
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({length}, std::vector<Counters>(length, step));
      const auto sums = trial.output<Counters>({length});
      const auto scratch = trial.scratch(lf::scan_scratch_bytes<Counters>(x.extent()));
      trial.run([&]<class S>(S stream) { Language<S>::running_counters(stream, scratch, x, sums); });
      Counters expected{};
      for (const Counters& sum : trial.values(sums)) {
        std::ranges::transform(expected, step, expected.begin(), std::plus<>());
        ASSERT_EQ(sum, expected);
      }
    });
  }
}

}  // namespace
