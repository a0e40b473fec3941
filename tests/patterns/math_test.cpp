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

void expect_within_ulps(Backend backend, Function function, double (*exact)(double), double limit,
                        const std::vector<float>& inputs = floats_of_every_kind()) {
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
LANEFUSE_TEST(Math, AttentionsPowersAreRoundedExactly) {
  std::vector<float> powers(3, -INFINITY);
  for (int steps = -130 * 1024; steps <= 15 * 1024; ++steps)
    powers.push_back(static_cast<float>(steps) * lf::detail::kHalfPowerStep);
  expect_within_ulps(
      backend, Function::kExp2AsBf16,
      [](double x) { return x < -126 ? 0 : reference::rounded(std::exp2(x), reference::kBf16); }, 0, powers);
  expect_within_ulps(
      backend, Function::kExp2AsFp16,
      [](double x) { return reference::rounded(std::exp2(x), reference::kF16); }, 0, powers);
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

LANEFUSE_TEST(Math, Logarithms) {
  expect_within_ulps(backend, Function::kLog, [](double x) { return std::log(x); }, 1);
  expect_within_ulps(backend, Function::kLog2, [](double x) { return std::log2(x); }, 1);
  expect_within_ulps(backend, Function::kLog1p, [](double x) { return std::log1p(x); }, 1);
}
LANEFUSE_TEST(Math, Exp2AndExpm1) {
  expect_within_ulps(backend, Function::kExp2, [](double x) { return std::exp2(x); }, 1);
  expect_within_ulps(backend, Function::kExpm1, [](double x) { return std::expm1(x); }, 1.5);
}
LANEFUSE_TEST(Math, SinAndCos) {
  std::vector<float> inputs = floats_of_every_kind();
  for (int i = 1; i <= 1 << 20; ++i) {  // Positions, and where a result is nearest to zero.
    inputs.push_back(static_cast<float>(i));
    inputs.push_back(static_cast<float>(i * M_PI / 2));
  }
  expect_within_ulps(backend, Function::kSin, [](double x) { return std::sin(x); }, 2.5, inputs);
  expect_within_ulps(backend, Function::kCos, [](double x) { return std::cos(x); }, 2.5, inputs);
}
LANEFUSE_TEST(Math, ExactFunctions) {
  std::vector<float> inputs = floats_of_every_kind();
  for (int halves = -8; halves < 8; ++halves) inputs.push_back(static_cast<float>(halves) / 2);
  expect_within_ulps(backend, Function::kFloor, [](double x) { return std::floor(x); }, 0, inputs);
  expect_within_ulps(backend, Function::kCeil, [](double x) { return std::ceil(x); }, 0, inputs);
  expect_within_ulps(backend, Function::kRound, [](double x) { return std::nearbyint(x); }, 0, inputs);
  expect_within_ulps(backend, Function::kOneWithSign, [](double x) { return std::copysign(1.0, x); }, 0);
  expect_within_ulps(backend, Function::kClampedToOne, [](double x) { return std::clamp(x, -1.0, 1.0); }, 0);
}

LANEFUSE_TEST(Math, Pow) {
  std::vector<float> bases = floats_of_every_kind();
  for (const float small : random_values<float>(1 << 19, 1, 0.45F)) bases.push_back(1 + small);
  std::vector<float> exponents = random_values<float>(std::ssize(bases), 2, 150);
  // So that the results cover all of float's range.
  for (size_t i = 0; i < bases.size(); ++i)
    exponents[i] /= std::isnormal(bases[i])
                        ? (bases[i] < 2 && bases[i] > 0.5F ? bases[i] - 1 : std::logb(bases[i]))
                        : 150;
  const auto specials = as<float>({0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 0x1p-149, 1e30, -1e30, 16777215,
                                   kInfinity, -kInfinity, kNan});
  for (const float base : specials) {
    bases.insert(bases.end(), specials.size(), base);
    exponents.insert(exponents.end(), specials.begin(), specials.end());
  }
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({std::ssize(bases)}, bases);
    const auto y = trial.input(x.shape(), exponents);
    const auto out = trial.output<float>(x.shape());
    trial.run([&]<class S>(S stream, TF fusion) { Math<S>::power(stream, fusion, x, y, out); });
    const auto results = trial.values(out);
    for (size_t i = 0; i < bases.size(); ++i)
      ASSERT_LE(ulps(results[i], std::pow(double{bases[i]}, double{exponents[i]})), 3)
          << bases[i] << " to " << exponents[i];
  });
}

/// Two of the known answers that come with the Random123 library.
LANEFUSE_TEST(Math, Philox) {
  const auto expect = [&](const lf::Philox& philox, int32_t index, const Values& words) {
    compare(backend, [&](Trial& trial) {
      const auto indices = trial.input({37}, std::vector(37, index));
      const auto out = trial.output<lf::Pixel<uint32_t, 4>>({37});
      trial.run([&]<class S>(S stream, TF fusion) { Math<S>::philox(stream, fusion, philox, indices, out); });
      trial.expect_equal(out, repeated(words, size_t{4} * 37));
    });
  };
  expect({0, 0}, 0, {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  expect({0x299f31d0a4093822, static_cast<int64_t>(0x85a308d3243f6a88), 0x03707344}, 0x13198a2e,
         {0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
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
