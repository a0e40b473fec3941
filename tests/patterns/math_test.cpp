#include <bit>

#include "../support.h"
#include "kernels.h"

namespace {

using reference::kInfinity;
using reference::kNan;

/// A million floats spread over all bit patterns, subnormals and NaN included, and the special ones.
std::vector<float> floats_of_every_kind() {
  std::vector<float> values =
      as<float>({0.0, -0.0, kInfinity, -kInfinity, kNan, 0x1p-149, 88.72, 88.73, -103.9, -104});
  for (uint64_t bits = 1; bits < uint64_t{1} << 32; bits += 4099)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  values.resize(values.size() / 16 * 16);
  return values;
}

double ulps(double got, double exact) {
  if (std::isnan(exact) || std::isnan(got)) return std::isnan(exact) == std::isnan(got) ? 0 : kInfinity;
  if (got == reference::rounded(exact, reference::kF32)) return 0;
  if (std::isinf(exact) || exact == 0) return kInfinity;
  return std::abs(got - exact) / std::ldexp(1.0, std::max(std::ilogb(exact), -126) - 23);
}

void expect_within_ulps(Backend backend, Function function, double (*exact)(double), double limit) {
  const auto inputs = floats_of_every_kind();
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({std::ssize(inputs)}, inputs);
    const auto out = trial.output<float>(x.shape());
    trial.run([&]<class S>(S stream, TF fusion) { Math<S>::function(stream, fusion, function, x, out); });
    const auto results = trial.values(out);
    for (size_t i = 0; i < inputs.size(); ++i)
      ASSERT_LE(ulps(results[i], exact(inputs[i])), limit) << "at " << inputs[i];
  });
}

LANEFUSE_TEST(Math, Exp) {
  expect_within_ulps(backend, Function::kExp, [](double x) { return std::exp(x); }, 1.5);
}
LANEFUSE_TEST(Math, ExpNegAbsHasTheBitsOfExp) {
  const auto inputs = floats_of_every_kind();
  auto negatives = inputs;
  for (float& value : negatives) value = -std::abs(value);
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({std::ssize(inputs)}, inputs);
    const auto negative_x = trial.input(x.shape(), negatives);
    const auto out = trial.output<float>(x.shape());
    const auto of_exp = trial.output<float>(x.shape());
    trial.run([&]<class S>(S stream, TF fusion) {
      Math<S>::function(stream, fusion, Function::kExpNegAbs, x, out);
      Math<S>::function(stream, fusion, Function::kExp, negative_x, of_exp);
    });
    trial.expect_equal(out, to_doubles(trial.values(of_exp)));
  });
}
LANEFUSE_TEST(Math, Sigmoid) {
  expect_within_ulps(backend, Function::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3);
}
LANEFUSE_TEST(Math, Tanh) {
  expect_within_ulps(backend, Function::kTanh, [](double x) { return std::tanh(x); }, 1.5);
}
LANEFUSE_TEST(Math, Erf) {
  expect_within_ulps(backend, Function::kErf, [](double x) { return std::erf(x); }, 1.5);
}
LANEFUSE_TEST(Math, Rsqrt) {
  expect_within_ulps(backend, Function::kRsqrt, [](double x) { return 1 / std::sqrt(x); }, 1.5);
}
LANEFUSE_TEST(Math, Sqrt) {
  expect_within_ulps(backend, Function::kSqrt, [](double x) { return std::sqrt(x); }, 0);
}

LANEFUSE_TEST(Math, MinAndMaxKeepNan) {
  expect_within_ulps(backend, Function::kMinWithZero, [](double x) { return x > 0 ? 0 : x; }, 0);
  expect_within_ulps(backend, Function::kMaxWithZero, [](double x) { return x < 0 ? 0 : x; }, 0);
}

template <class Convert>
Values converted(const std::vector<float>& inputs, const Convert& convert) {
  Values values(inputs.size());
  std::ranges::transform(inputs, values.begin(), convert);
  return values;
}

Values saturated(const std::vector<float>& inputs, double low, double high) {
  return converted(inputs,
                   [=](double x) { return std::isnan(x) ? 0 : std::clamp(std::trunc(x), low, high); });
}

LANEFUSE_TEST(Cast, RoundsToNearestEvenAndSaturates) {
  std::vector<float> inputs = floats_of_every_kind();
  for (uint32_t high = 0; high < 1U << 20; ++high)
    inputs.push_back(std::bit_cast<float>(high << 12));  // Every tie.
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({std::ssize(inputs)}, inputs);
    const auto bf16s = trial.output<bf16>(x.shape());
    const auto fp16s = trial.output<fp16>(x.shape());
    const auto ints = trial.output<int32_t>(x.shape());
    const auto bytes = trial.output<uint8_t>(x.shape());
    trial.run(
        [&]<class S>(S stream, TF fusion) { Math<S>::narrow(stream, fusion, x, bf16s, fp16s, ints, bytes); });
    trial.expect_equal(bf16s,
                       converted(inputs, [](double v) { return reference::rounded(v, reference::kBf16); }));
    trial.expect_equal(fp16s,
                       converted(inputs, [](double v) { return reference::rounded(v, reference::kF16); }));
    trial.expect_equal(ints, saturated(inputs, INT32_MIN, INT32_MAX));
    trial.expect_equal(bytes, saturated(inputs, 0, 255));
  });
}

LANEFUSE_TEST(Cast, ToWideIntegersAndBack) {
  const std::vector<float> inputs = floats_of_every_kind();
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({std::ssize(inputs)}, inputs);
    const auto words = trial.output<uint32_t>(x.shape());
    const auto longs = trial.output<int64_t>(x.shape());
    const std::array back{trial.output<float>(x.shape()), trial.output<float>(x.shape())};
    trial.run([&]<class S>(S stream, TF fusion) {
      Math<S>::through_wide_integers(stream, fusion, x, words, longs, back[0], back[1]);
    });
    trial.expect_equal(words, saturated(inputs, 0, UINT32_MAX));
    trial.expect_equal(back[0], saturated(inputs, 0, 0x1p32));
    trial.expect_equal(longs, saturated(inputs, -0x1p63, 0x1p63));
    trial.expect_equal(back[1], saturated(inputs, -0x1p63, 0x1p63));
  });
}

double decoded(int code, reference::Format format) {
  const int fraction_bits = format.precision - 1;
  const int exponent = (code & 0x7fff) >> fraction_bits;
  const int fraction = code & ((1 << fraction_bits) - 1);
  double size = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                           std::max(exponent - 1, 0) + format.min_exponent - fraction_bits);
  if (size > format.largest) size = fraction == 0 ? kInfinity : kNan;
  return code >= 0x8000 ? -size : size;
}

LANEFUSE_TEST(Cast, WidensEveryHalf) {
  std::vector<bf16> bf16s;
  std::vector<fp16> fp16s;
  std::array<Values, 2> exact;
  for (int code = 0; code < 65536; ++code) {
    bf16s.push_back(std::bit_cast<bf16>(static_cast<uint16_t>(code)));
    fp16s.push_back(std::bit_cast<fp16>(static_cast<uint16_t>(code)));
    exact[0].push_back(decoded(code, reference::kBf16));
    exact[1].push_back(decoded(code, reference::kF16));
  }
  compare(backend, [&](Trial& trial) {
    const auto a = trial.input({65536}, bf16s);
    const auto b = trial.input({65536}, fp16s);
    const std::array out{trial.output<float>({65536}), trial.output<float>({65536})};
    trial.run([&]<class S>(S stream, TF fusion) { Math<S>::widen(stream, fusion, a, b, out[0], out[1]); });
    trial.expect_equal(out[0], exact[0]);
    trial.expect_equal(out[1], exact[1]);
  });
}

}  // namespace
