#include "support.h"

namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double activated(Activation activation, double x) {
  switch (activation) {
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kLeakyRelu:
      return x > 0 ? x : x / 100;
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kGelu:
      return x / 2 * (1 + std::erf(x / std::sqrt(2.0)));
    default:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  }
}

LANEFUSE_TEST(Activations, MatchTheirFormulas) {
  // Each row has its own scale. The last two are where a tanh made of exponentials overflows.
  Values values;
  for (const float scale : {0.01F, 1.0F, 6.0F})
    reference::append(values, to_doubles(random_values<float>(67, 1, scale)));
  reference::append(values, repeated({-40, -14, 14, 40}, 67));
  reference::append(values, repeated({-1e30F, 1e30F, kNan}, 67));
  for (int which = 0; which <= static_cast<int>(Activation::kGeluTanh); ++which) {
    compare(backend, [&](Trial& trial) {
      const auto activation = static_cast<Activation>(which);
      const auto x = trial.input({5, 67}, as<float>(values));
      const auto out = trial.output<float>({5, 67});
      RUN(trial, Elementwise<S>::activate, activation, x, out);
      trial.expect_close(out, mapped(values, [&](double value) { return activated(activation, value); }));
    });
  }
}

LANEFUSE_TEST(SaturateCast, RoundsToEvenAndNeverWraps) {
  constexpr size_t kCount = 12 * 8;
  const auto all = [](const Values& twelve) { return repeated(twelve, kCount); };
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input(
        {kCount},
        as<float>(all({0.5, 1.5, -2.5, 126.75, -300, 70000, 8388609, 3e9, kInf, -kInf, kNan, -0.25})));
    const auto bytes = trial.output<int8_t>({kCount});
    const auto ints = trial.output<int32_t>({kCount});
    const auto halves = trial.output<fp16>({kCount});
    const auto fp8s = trial.output<lf::e4m3>({kCount});
    const auto from_ints = trial.output<uint16_t>({kCount});
    RUN(trial, Elementwise<S>::saturate, x, bytes, ints, halves, fp8s, from_ints);
    trial.expect_equal(bytes, all({0, 2, -2, 127, -128, 127, 127, 127, 127, -128, 0, 0}));
    trial.expect_equal(ints,
                       all({0, 2, -2, 127, -300, 70000, 8388609, INT32_MAX, INT32_MAX, INT32_MIN, 0, 0}));
    trial.expect_equal(halves,
                       all({0.5, 1.5, -2.5, 126.75, -300, 65504, 65504, 65504, 65504, -65504, kNan, -0.25}));
    trial.expect_equal(fp8s, all({0.5, 1.5, -2.5, 128, -288, 448, 448, 448, 448, -448, kNan, -0.25}));
    trial.expect_equal(from_ints, all({0, 2, 0, 127, 0, 65535, 65535, 65535, 65535, 0, 0, 0}));
  });
}

LANEFUSE_TEST(Fp8, EveryCodeAndEveryTieIsEncoded) {
  Values values;
  Values exact;
  for (int code = 0; code < 126; ++code) {
    const double low = reference::e4m3_value(code);
    const double high = reference::e4m3_value(code + 1);
    const auto tie = static_cast<float>((low + high) / 2);
    for (const double sign : {1, -1}) {
      for (const double value : Values{low, std::nextafter(tie, 0.0F), tie, std::nextafter(tie, 999.0F)}) {
        values.push_back(sign * value);
        exact.push_back(sign * (value < tie || (value == tie && code % 2 == 0) ? low : high));
      }
    }
  }
  compare(backend, [&](Trial& trial) {
    const lf::Dims shape{std::ssize(values)};
    const auto x = trial.input(shape, as<float>(values));
    const auto bytes = trial.output<int8_t>(shape);
    const auto ints = trial.output<int32_t>(shape);
    const auto halves = trial.output<fp16>(shape);
    const auto fp8s = trial.output<lf::e4m3>(shape);
    RUN(trial, Elementwise<S>::saturate, x, bytes, ints, halves, fp8s, trial.output<uint16_t>(shape));
    trial.expect_equal(fp8s, exact);
  });
}

LANEFUSE_TEST(Channels, ReorderGreyAndMerge) {
  const std::vector<Bytes<4>> pixels{
      {255, 0, 0, 1}, {0, 255, 0, 2}, {0, 0, 255, 3}, {255, 255, 255, 4}, {10, 100, 200, 5}};
  for (const int64_t rows : {1, 16, 21}) {
    std::vector<Bytes<4>> all;
    for (int64_t row = 0; row < rows; ++row) all.insert(all.end(), pixels.begin(), pixels.end());
    compare(backend, [&](Trial& trial) {
      const auto bgra = trial.input({rows, 5}, all);
      const auto grey = trial.output<uint8_t>({rows, 5});
      const auto merged = trial.output<Bytes<3>>({rows, 5});
      RUN(trial, Elementwise<S>::grey, bgra, grey, merged);
      trial.expect_equal(grey, repeated({29, 150, 76, 255, 120}, 5 * rows));
      trial.expect_equal(merged,
                         repeated({0, 29, 1, 255, 150, 2, 0, 76, 3, 255, 255, 4, 100, 120, 5}, 15 * rows));
    });
  }
}

LANEFUSE_TEST(Channels, AnyOperationTakesPixels) {
  for (const int64_t width : kWidths) {
    compare(backend, [&](Trial& trial) {
      const auto a = random_input<lf::Pixel<bf16, 2>>(trial, {width});
      const auto b = random_input<float>(trial, {width}, {}, 2);
      const auto out = trial.output<Floats<2>>({width});
      RUN(trial, Elementwise<S>::mix, a, b, out);
      Values exact = doubles_of(trial, a);
      const Values factors = doubles_of(trial, b);
      for (int64_t i = 0; i < width; ++i) {
        const double first = 3 * std::pow(std::clamp(exact[2 * i] * factors[i] - 1, -1.0, 0.0), 2);
        const double second = 3 * std::pow(std::clamp(exact[2 * i + 1] * factors[i] - 2, -3.0, 1.0), 2);
        exact[2 * i] = std::max(first, second);
        exact[2 * i + 1] = std::min(first, second);
      }
      trial.expect_close(out, exact);
    });
  }
}

}  // namespace
