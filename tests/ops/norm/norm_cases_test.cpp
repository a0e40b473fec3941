#include "norm_support.h"

// Inputs with known results, many of which have broken other libraries.

namespace {

using reference::kInfinity;
using reference::kNan;

const Values kPattern{1, 2, 3, 4};
const Values kNormedPattern{0.365148, 0.730297, 1.095445, 1.460593};

template <class T>
lf::View<const T> row_of(Trial& trial, const Values& values) {
  return trial.input({std::ssize(values)}, as<T>(values));
}

/// Runs an op with one input and an output of its shape.
template <class Args, class T>
lf::View<T> result_of(Trial& trial, lf::View<const T> x, Args args = {}) {
  const auto out = trial.output<T>(x.shape());
  args.x = x;
  args.out = out;
  run_op(trial, args);
  return out;
}

template <class Args>
lf::View<float> activated(Trial& trial, const Values& gates, Args args = {}) {
  Values x = gates;
  x.resize(2 * gates.size(), 1);
  const auto out = trial.output<float>({std::ssize(gates), 1});
  // Each in a row of its own, so that the bound is relative to it alone.
  args.x = trial.input({2, std::ssize(gates)}, as<float>(x)).transpose(0, 1);
  args.out = out;
  run_op(trial, args);
  return out;
}

LANEFUSE_TEST(NormCases, StridedViews) {
  compare(backend, [&](Trial& trial) {
    const auto transposed = trial.input<float>({2, 2}, {3, 6, 4, 8}).transpose(0, 1);
    trial.expect_close(result_of<lf::RmsNormArgs>(trial, transposed), repeated({0.848528, 1.131371}, 4));

    const auto padded = trial.input({2, 8}, as<float>(repeated({1, 2, 3, 4, 5, 1000, 1000, 1000}, 16)));
    trial.expect_close(result_of<lf::LayerNormArgs>(trial, padded.slice(1, 0, 5)),
                       repeated({-1.41421, -0.70710, 0, 0.70710, 1.41421}, 10));

    // No one pitch steps through these planes.
    const auto shuffled = trial.input({2, 3, 4, 5, 8}, random_values<float>(960)).transpose(0, 2).flip(1);
    trial.expect_close(result_of<lf::RmsNormArgs>(trial, shuffled),
                       norms::rms(to_doubles(trial.values(shuffled)), 8));
  });
}

LANEFUSE_TEST(NormCases, HeadsOfAQkvBufferInPlace) {
  Values qkv(5UL * 768, kNan);
  for (size_t i = 0; i < qkv.size(); ++i) {
    if (i % 768 < 256) qkv[i] = kPattern[i % 4];
  }
  compare(backend, [&](Trial& trial) {
    const auto all = trial.in_place({5, 12, 64}, as<bf16>(qkv));
    const auto heads = all.slice(1, 0, 4);
    run_op(trial, lf::RmsNormArgs{heads, row_of<bf16>(trial, Values(64, 1)), heads});
    trial.expect_close(heads, repeated(kNormedPattern, 5UL * 256));
    trial.expect_equal(all.slice(1, 4, 12), Values(5UL * 512, kNan));
  });
}

LANEFUSE_TEST(NormCases, OffsetsPast32Bits) {
  constexpr int64_t kStride = int64_t{1} << 30;
  compare(backend, [&](Trial& trial) {
    const auto pattern = trial.input({8}, as<bf16>(repeated(kPattern, 8)));
    const auto ones = row_of<bf16>(trial, Values(8, 1));
    const auto y = trial.output<bf16>({3, 8});
    trial.run([&](auto stream) {
      const lf::Buffer<bf16> memory(stream, {2 * kStride + 8});  // Only three pages are ever touched.
      for (const int64_t row : {0, 1, 2})
        lf::detail::copy_bytes(stream, memory.data() + row * kStride, pattern.data(), 8 * sizeof(bf16));
      lf::rms_norm(stream, {lf::View(memory.data(), {3, 8}, {kStride, 1}, memory.device()), ones, y});
      stream.synchronize();
    });
    trial.expect_close(y, repeated(kNormedPattern, 24));
  });
}

LANEFUSE_TEST(NormCases, RoundsOnce) {
  compare(backend, [&](Trial& trial) {
    const auto pattern = row_of<bf16>(trial, kPattern);
    const auto weighted = [&](double weight, float offset) {
      return result_of<lf::RmsNormArgs>(
          trial, pattern, {.weight = row_of<bf16>(trial, Values(4, weight)), .weight_offset = offset});
    };
    trial.expect_equal(weighted(1.1875, 0), {0.43359375, 0.8671875, 1.3046875, 1.734375});
    trial.expect_equal(weighted(0x1p-8, 1), {0.3671875, 0.734375, 1.1015625, 1.46875});
    trial.expect_equal(result_of<lf::RmsNormArgs>(trial, row_of<fp16>(trial, Values(64, 60000))),
                       Values(64, 1));
  });
}

LANEFUSE_TEST(NormCases, OddWidth) {
  const auto alternating = [](double size) {
    Values rows(771, size);
    rows.resize(2UL * 771, -size);
    return repeated(rows, 5UL * 771);
  };
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({5, 771}, as<fp16>(alternating(2)));
    trial.expect_equal(result_of<lf::RmsNormArgs>(trial, x), alternating(1));
  });
}

LANEFUSE_TEST(NormCases, OneOperandMisalignedAndThenInPlace) {
  const auto pattern = as<bf16>(repeated(kPattern, 256));
  const Values exact = to_doubles(as<bf16>(repeated(kNormedPattern, 256)));
  for (const int misaligned : {0, 1, 2}) {
    compare(backend, [&](Trial& trial) {
      const auto placement = [&](int operand) { return Placement{operand == misaligned ? 1 : 0}; };
      const auto x = trial.in_place({4, 64}, pattern, placement(0));
      const auto weight = trial.input({64}, as<bf16>(Values(64, 1)), placement(1));
      for (const auto& out : {trial.output<bf16>({4, 64}, placement(2)), x}) {
        run_op(trial, lf::RmsNormArgs{x, weight, out});
        trial.expect_equal(out, exact);
      }
    });
  }
}

LANEFUSE_TEST(NormCases, StatisticsComeFromTheRoundedSum) {
  compare(backend, [&](Trial& trial) {
    const auto add = [&](const Values& residual, float offset) {
      const std::array outputs{trial.output<bf16>({4}), trial.output<bf16>({4})};
      run_op(trial, lf::FusedAddRmsNormArgs{row_of<bf16>(trial, kPattern), row_of<bf16>(trial, residual),
                                            row_of<bf16>(trial, Values(4, 1 - offset)), outputs[0],
                                            outputs[1], 1e-6F, offset});
      return outputs;
    };
    for (const float offset : {0.0F, 1.0F})
      trial.expect_equal(add({0x1p-8, 0, 0, 0}, offset)[0].slice(0, 0, 1), {0.365234375});
    trial.expect_equal(add(Values(4, 3.0 / 512), 0)[1].slice(0, 0, 1), {1.0078125});
  });
}

LANEFUSE_TEST(NormCases, ParametersLeftOutAndEps) {
  for (const int64_t length : {13, 4096}) {
    const auto values = random_values<fp16>(length);
    const Values x = to_doubles(values);
    compare(backend, [&](Trial& trial) {
      const auto row = trial.input({length}, values);
      const auto twos = row_of<float>(trial, Values(length, 2));
      trial.expect_close(result_of<lf::RmsNormArgs>(trial, row, {.eps = 3, .weight_offset = 1}),
                         reference::rms_norm(x, Values(length, 1), 3));
      Values exact = reference::layer_norm(x, length, 3);
      trial.expect_close(result_of<lf::LayerNormArgs>(trial, row, {.eps = 3}), exact);
      for (double& value : exact) value *= 2;
      trial.expect_close(result_of<lf::LayerNormArgs>(trial, row, {.weight = twos, .eps = 3}), exact);
      for (double& value : exact) value = value / 2 + 2;
      trial.expect_close(result_of<lf::LayerNormArgs>(trial, row, {.bias = twos, .eps = 3}), exact);
    });
  }
}

LANEFUSE_TEST(NormCases, HugeInputs) {
  compare(backend, [&](Trial& trial) {
    const auto x = row_of<float>(trial, repeated({1e15, -1e15}, 16384));
    trial.expect_close(result_of<lf::RmsNormArgs>(trial, x), repeated({1, -1}, 16384));
    trial.expect_close(result_of<lf::LayerNormArgs>(trial, x), repeated({1, -1}, 16384));
    trial.expect_equal(result_of<lf::SoftmaxArgs>(trial, x), repeated({0x1p-13, 0}, 16384));
  });
}

LANEFUSE_TEST(NormCases, SoftmaxOfInfinities) {
  for (const int64_t length : {2, 66, 70'000}) {
    compare(backend, [&](Trial& trial) {
      const auto softmax = [&](const Values& pattern) {
        return result_of<lf::SoftmaxArgs>(trial, row_of<float>(trial, repeated(pattern, length)));
      };
      const auto masked = softmax({-kInfinity, 3});
      trial.expect_close(masked, repeated({0, 2.0 / static_cast<double>(length)}, length));
      trial.expect_equal(masked.slice(0, 0, 1), {0});
      for (const double other : {-kInfinity, kInfinity, kNan})
        trial.expect_equal(softmax({-kInfinity, other}), Values(length, kNan));
    });
  }
}

LANEFUSE_TEST(NormCases, ActivationsFarFromZero) {
  Values gates = repeated({-40, -14, 14, 40}, 67);
  for (int step = -72; step < 72; ++step) gates.push_back(step / 8.0);
  const auto exact = [&](double (*activation)(double)) {
    Values values = gates;
    std::ranges::transform(values, values.begin(), activation);
    return values;
  };
  compare(backend, [&](Trial& trial) {
    trial.expect_close(activated<lf::SiluAndMulArgs>(trial, gates), exact(reference::silu));
    trial.expect_close(activated<lf::GeluAndMulArgs>(trial, gates), exact(reference::gelu));
    trial.expect_close(
        activated<lf::GeluAndMulArgs>(trial, gates, {.approximate = lf::GeluApproximation::kTanh}),
        exact(reference::gelu_tanh));
    for (const auto approximate : {lf::GeluApproximation::kNone, lf::GeluApproximation::kTanh})
      trial.expect_equal(
          activated<lf::GeluAndMulArgs>(trial, {-0x1p100, 0x1p100}, {.approximate = approximate}),
          {0, 0x1p100});
  });
}

LANEFUSE_TEST(NormCases, TanhGeluOfOneOddRowOfLargeGates) {
  Values x = repeated({-40, -14, 14, 40}, 67);
  x.resize(2UL * 67, 1);
  for_each_float_type([&]<class T>(T) {
    compare(backend, [&](Trial& trial) {
      const auto out = trial.output<T>({67});
      run_op(trial, lf::GeluAndMulArgs{row_of<T>(trial, x), out, lf::GeluApproximation::kTanh});
      trial.expect_close(out, repeated({0, 0, 14, 40}, 67));
    });
  });
}

LANEFUSE_TEST(NormCases, Fp8OfZerosAndOfTinyRows) {
  for (const int64_t length : {4, 64}) {
    compare(backend, [&](Trial& trial) {
      Values x(length, 0);
      x.resize(2 * length, -3);
      const auto quantize = [&](double weight, const Values& exact_scales, double code) {
        const auto codes = trial.output<lf::e4m3>({2, length});
        const auto scales = trial.output<float>({2});
        run_op(trial, lf::RmsNormFp8Args{trial.input({2, length}, as<float>(x)),
                                         row_of<float>(trial, Values(length, weight)),
                                         codes,
                                         scales,
                                         {},
                                         {},
                                         0});
        trial.expect_close(scales.slice(0, 1, 2), {exact_scales[1]});
        trial.expect_equal(scales.slice(0, 0, 1), {exact_scales[0]});
        trial.expect_equal(codes.transpose(0, 1), repeated({0, code}, 2 * length));
      };
      quantize(896, {1, 2}, -448);
      quantize(0x1p-128, {1, 0x1p-126}, -0.25);
    });
  }
}

LANEFUSE_TEST(NormCases, RowDoesNotDependOnTheBatch) {
  for (const int64_t length : {4096, 100'000}) {
    const auto x = random_values<float>(20 * length);
    compare(backend, [&](Trial& trial) {
      const auto batch = trial.input({20, length}, x);
      const auto in_batch = result_of<lf::LayerNormArgs>(trial, batch).slice(0, 7, 8);
      trial.expect_equal(result_of<lf::LayerNormArgs>(trial, batch.slice(0, 7, 8)),
                         to_doubles(trial.values(in_batch)));
    });
  }
}

}  // namespace
