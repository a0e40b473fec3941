#include "norm_support.h"

// Rows whose statistics the plain formulas get wrong in f32.

namespace {

constexpr std::array<int64_t, 5> kLengths{3, 771, 3072, 20'480, 70'001};

template <class T, class Args>
void expect_norm(Backend backend, const std::vector<T>& x, int64_t length, Args args, const Values& exact) {
  compare(backend, [&](Trial& trial) {
    const auto out = trial.output<T>({std::ssize(x) / length, length});
    args.x = trial.input(out.shape(), x);
    args.out = out;
    run_op(trial, args);
    trial.expect_close(out, exact);
  });
}

/// A row of `value(column)` for each size, each between ordinary rows that may share its warp.
template <class T>
std::vector<T> rows_of(int64_t length, const Values& sizes, const auto& value) {
  const Values ordinary = to_doubles(random_values<float>(length));
  Values rows;
  for (const double size : sizes) {
    for (int64_t column = 0; column < length; ++column)
      rows.push_back(size * value(column, ordinary[column]));
    rows.insert(rows.end(), ordinary.begin(), ordinary.end());
  }
  return as<T>(rows);
}

/// Shifting a row changes nothing, and lets float64 find its mean exactly enough.
Values exact_layer_norm(Values x, int64_t length, double eps = 1e-5) {
  for (int64_t i = std::ssize(x) - 1; i >= 0; --i) x[i] -= x[i / length * length];
  return reference::layer_norm(x, length, eps);
}

LANEFUSE_TEST(NormRange, AConstantRowBecomesZero) {
  const Values sizes{12345.678, -0.1, 1.2345e-30, 7.7e29, -3.3e38, 0x3p-149};
  for (const int64_t length : kLengths) {
    const auto x = rows_of<float>(length, sizes, [](int64_t, double) { return 1; });
    expect_norm(backend, x, length, lf::LayerNormArgs{}, exact_layer_norm(to_doubles(x), length));
  }
  const std::vector<float> long_row(affordable(5'000'011), 12345.678F);
  expect_norm(backend, long_row, std::ssize(long_row), lf::LayerNormArgs{}, Values(long_row.size(), 0));
}

LANEFUSE_TEST(NormRange, TheMeanMayDwarfTheSpread) {
  const Values sizes{1, -12345.678, 1e-30, 3e37};
  for (const int64_t length : kLengths) {
    for (const double spread : {0.05, 1e-3, 1e-6}) {
      const auto x = rows_of<float>(length, sizes, [&](int64_t, double noise) { return 1 + spread * noise; });
      expect_norm(backend, x, length, lf::LayerNormArgs{}, exact_layer_norm(to_doubles(x), length));
    }
    const auto one_step =
        rows_of<float>(length, sizes, [](int64_t x, double) { return x == 1 ? 1 + 0x1p-22 : 1; });
    expect_norm(backend, one_step, length, lf::LayerNormArgs{},
                exact_layer_norm(to_doubles(one_step), length));
  }
}

LANEFUSE_TEST(NormRange, SquaresMayLeaveTheRange) {
  const auto check = [&]<class T>(T, int64_t length, const Values& sizes, float eps) {
    for (const double mean : {0.0, 0.5}) {
      const auto x = rows_of<T>(length, sizes, [&](int64_t, double noise) { return mean + noise / 4; });
      expect_norm(backend, x, length, lf::RmsNormArgs{.eps = eps},
                  reference::rms_norm(to_doubles(x), Values(length, 1), eps));
      expect_norm(backend, x, length, lf::LayerNormArgs{.eps = eps},
                  exact_layer_norm(to_doubles(x), length, eps));
    }
  };
  for (const int64_t length : kLengths) {
    check(float{}, length, {1e18, 1e20, 1e33, 3.3e38, 1e-25}, 1e-5F);
    check(bf16{}, length, {1e20, 3.3e38}, 1e-5F);
    check(float{}, length, {1e-18, 1e-25, 1e-36, 1e-39, 1e-43}, 0.0F);
    check(bf16{}, length, {1e-36, 2e-39}, 0.0F);
  }
}

}  // namespace
