#include "../../shipped_ops.h"

// Scans whose partial results leave the range of their type.

namespace {

using reference::kInfinity;
using reference::kNan;

/// Running products in float64 with the exponent apart, rounded to float's range only at the end.
Values exact_products(const Values& factors) {
  Values results;
  double fraction = 1;
  int exponent = 0;
  for (const double factor : factors) {
    int more = 0;
    fraction *= factor;
    if (std::isfinite(fraction)) fraction = std::frexp(fraction, &more);
    exponent += more;
    const double result = std::ldexp(fraction, exponent);
    results.push_back(std::isinf(reference::rounded(result, reference::kF32)) ? result * kInfinity : result);
  }
  return results;
}

/// Along a row, down columns, in reverse, exclusive and in a segment. Each result is held to its own size.
template <class Args, class T>
void check_each_way(Backend backend, const std::vector<T>& elements, const Values& exact) {
  const int64_t length = std::ssize(elements);
  compare(backend, [&](Trial& trial) {
    const auto column = trial.input({length, 1}, elements);
    const auto check = [&](int64_t width, Args args) {
      const auto out = trial.output<T>({length, width});
      args.x = (args.reverse ? column.flip(0) : column).broadcast_to(out.shape());
      args.out = out;
      args.dim = 0;
      run_op(trial, args);
      const int64_t late = args.exclusive ? 1 : 0;
      trial.expect_close((args.reverse ? out.flip(0) : out).slice(0, late, length).slice(1, 0, 1),
                         {exact.begin(), exact.end() - late},
                         std::same_as<Args, lf::CumprodArgs> ? length : 0);
    };
    for (const int64_t width : {1, 4}) {
      check(width, {});
      check(width, {.exclusive = true, .reverse = true});
      check(width, {.segment_ids = trial.input({length}, std::vector<int32_t>(length))});
    }
  });
}

template <class T = float>
void check_products(Backend backend, const Values& given) {
  const std::vector<T> factors = as<T>(given);
  check_each_way<lf::CumprodArgs>(backend, factors, exact_products(to_doubles(factors)));
}

template <class T>
void check_sums(Backend backend, const Values& given) {
  const std::vector<T> terms = as<T>(given);
  check_each_way<lf::CumsumArgs>(backend, terms, reference::scan(to_doubles(terms), std::ssize(terms)));
}

Values runs(std::initializer_list<std::pair<size_t, double>> counts_and_values) {
  Values all;
  for (const auto& [count, value] : counts_and_values) all.insert(all.end(), count, value);
  return all;
}

LANEFUSE_TEST(ScanRange, APartialSumMayLeaveTheRange) {
  // The two terms that overflow together meet in a pack, in a window, and between windows.
  for (const size_t gap : {0, 6, 1022, 16'382}) {
    const Values terms =
        runs({{1, -3e38}, {2 * gap + 1, 0}, {1, 3e38}, {gap, 0}, {1, 3e38}, {4 * gap + 4, 1}});
    check_sums<float>(backend, terms);
    check_sums<bf16>(backend, terms);
  }
}

LANEFUSE_TEST(ScanRange, ShortRowsWithHugeAndSubnormalTerms) {
  Values terms;
  for (int row = 0; row < 40; ++row) {
    const Values own = row % 7 == 3 ? Values{-0x1p127, 0, 0x1p127, 0x1p127, -0x1p126} : Values(5, 0x3p-149);
    terms.insert(terms.end(), own.begin(), own.end());
  }
  compare(backend, [&](Trial& trial) {
    const auto out = trial.output<float>({40, 5});
    run_op(trial, lf::CumsumArgs{trial.input({40, 5}, as<float>(terms)), out});
    trial.expect_equal(out, reference::scan(terms, 5));
  });
}

LANEFUSE_TEST(ScanRange, APartialProductMayLeaveTheRange) {
  check_products(backend, {1e30, 1, 1e-30, 1e-30, 1e30});
  check_products<bf16>(backend, {1e30, 1, 1e-30, 1e-30, 1e30, 1, 1, 1});
  check_products(backend, runs({{128, 0.6}, {128, 2.1}, {2, 1}}));
  check_products<fp16>(backend, runs({{16, 0x1p-10}, {16, 0x1p10}, {32, -1}}));
  EXPECT_NEAR(exact_products(to_doubles(as<float>(runs({{128, 0.6}, {128, 2.1}})))).back(), 7.04e12, 1e10);
}

LANEFUSE_TEST(ScanRange, ARunningProductMayComeBack) {
  for (const size_t count : {3, 20, 2048, 40'000}) {
    for (const double step : {0x1p-100, 0x1p127, 0.5, -2.0})
      check_products(backend, runs({{1, 3}, {count, step}, {count, 1 / step}, {7, 1.5}}));
  }
  if (!wants_few_lengths()) check_products(backend, runs({{300'000, 0x1p-100}, {600'000, 0x1p50}, {8, 3}}));
}

LANEFUSE_TEST(ScanRange, SubnormalFactorsAndResults) {
  check_products(backend, {0x1p-149, 0x1p100, 0x3p-140, 0x1p127, 0x1p-80, 1.5, 0x1p-7, 0x1p120});
  check_products(backend, runs({{400, 0.75}, {400, 1.25}}));
}

LANEFUSE_TEST(ScanRange, FactorsOfEverySize) {
  for (const float spread : {1.0F, 3.0F, 12.0F, 120.0F}) {
    // Powers of two that keep pulling the product back, so that most results are in range.
    const Values steps = to_doubles(random_values<float>(12'288, 3, spread));
    Values factors;
    int exponent = 0;
    for (const double step : steps) {
      const int power = static_cast<int>(std::abs(exponent + step) < 120 ? step : -step);
      factors.push_back(std::ldexp(factors.size() % 2 == 0 ? 1.25 : -0.8, power));
      exponent += power;
    }
    check_products(backend, factors);
  }
}

LANEFUSE_TEST(ScanRange, AZeroOutlastsOverflowButNotAnInfinity) {
  check_products(backend, {0, kInfinity});
  check_products(backend, {kInfinity, 0x1p-149, 0x1p-149, 0, 2});
  for (const size_t before : {0, 10}) {
    for (const double last : {kNan, kInfinity})
      check_products(backend, runs({{before, 1e10}, {1, 0}, {4000 - before, 1e10}, {95, last}}));
  }
}

LANEFUSE_TEST(ScanRange, IntegersAreScannedInTheOutputsDtype) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input<int32_t>({3}, {1 << 30, 2, 2});
    const auto narrow = trial.output<int32_t>({3});
    const auto wide = trial.output<int64_t>({3});
    run_op(trial, lf::CumprodArgs{x, narrow});
    run_op(trial, lf::CumprodArgs{x, wide});
    trial.expect_equal(narrow, {1 << 30, INT32_MIN, 0});
    trial.expect_equal(wide, {0x1p30, 0x1p31, 0x1p32});
    run_op(trial, lf::CumsumArgs{trial.input<int32_t>({3}, {INT32_MAX, 1, 5}), narrow});
    trial.expect_equal(narrow, {INT32_MAX, INT32_MIN, INT32_MIN + 5});
  });
  for (const int64_t length : {3, 4096, 50'001}) {
    const Values terms(4 * length, 0x1p30);
    Values ids(length, 1);
    ids[0] = 0;
    compare(backend, [&](Trial& trial) {
      for (const int dim : {0, 1}) {
        const lf::Dims shape = dim == 0 ? lf::Dims{length, 4} : lf::Dims{4, length};
        const auto out = trial.output<int64_t>(shape);
        lf::CumsumArgs args{trial.input(shape, as<int32_t>(terms)), out, dim};
        run_op(trial, args);
        trial.expect_equal(out.transpose(dim, 1), reference::scan(terms, length));
        args.segment_ids = trial.input({length}, as<int32_t>(ids));
        run_op(trial, args);
        trial.expect_equal(out.transpose(dim, 1), reference::scan(terms, length, {.segment_ids = ids}));
      }
    });
  }
}

}  // namespace
