#include "../../../fixtures/reference/linear.h"
#include "../../../fixtures/reference/tensor_core.h"
#include "../../packed_weights.h"
#include "../../shipped_ops.h"

namespace {

using lf::DType;

/// Unrounded. A CPU matches `unit`, if there is one.
Values sums_of(Trial& trial, lf::LinearArgs args, std::optional<lf::Matching> unit = {}, int threads = 0) {
  const auto sums = trial.output<float>({args.x.shape()[0], args.weight.shape()[0] / (args.gated ? 2 : 1)});
  args.out = sums;
  args.scratch = trial.scratch(scratch_bytes(args));
  trial.run([&]<class Stream>(Stream stream) {
    if constexpr (std::same_as<Stream, lf::CpuStream>) stream = {threads, unit.value_or(stream.matching)};
    lf::linear(stream, args);
  });
  return to_doubles(trial.values(sums));
}

template <class T>
lf::View<const T> random_rows(Trial& trial, int64_t rows, int64_t depth, Placement placement = {}) {
  return trial.input({rows, depth}, random_values<T>(rows * depth, 5), placement);
}

void expect_same(const Values& got, const Values& expected) {
  ASSERT_EQ(got.size(), expected.size());
  for (size_t i = 0; i < got.size(); ++i)
    ASSERT_TRUE(got[i] == expected[i] || (std::isnan(got[i]) && std::isnan(expected[i])))
        << "sum " << i << " is " << got[i] << ", not " << expected[i];
}

/// As it is, and with each of the shipped kinds of epilogue.
template <class T>
void expect_float64(Backend backend, const PackedWeights& weights, int64_t rows, Placement placement = {},
                    bool quantize_input = false) {
  const int64_t lines = weights.lines();
  const int64_t depth = weights.depth();
  Values x = to_doubles(random_values<T>(rows * depth, 5));
  if (quantize_input) {
    const auto [levels, scales] = as_fp8_rows(x, depth);
    std::ranges::transform(levels, scales, x.begin(), std::multiplies<>());
  }
  const auto bias = random_values<T>(lines, 6);
  const bool gated = rows % 2 == 0 && lines % 2 == 0;
  const bool has_bias = rows % 3 == 0;
  const reference::Linear layer{{weights.exact(), size_t(lines), size_t(depth)},
                                has_bias ? to_doubles(bias) : Values(),
                                gated ? reference::silu : reference::identity,
                                gated};
  const Values exact = layer.of_rows(x, rows);
  compare_products(backend, [&](Trial& trial) {
    const auto out = trial.output<T>({rows, gated ? lines / 2 : lines});
    run_gemm_op(
        trial,
        lf::LinearArgs{.x = random_rows<T>(trial, rows, depth, placement),
                       .weight = weights.in(trial, placement),
                       .out = out,
                       .bias = has_bias ? lf::ConstAnyView(trial.input({lines}, bias)) : lf::ConstAnyView(),
                       .activation = gated ? lf::LinearActivation::kSilu : lf::LinearActivation::kNone,
                       .gated = gated,
                       .quantize_input = quantize_input});
    trial.expect_close_after_gemm(out, exact);
  });
}

LANEFUSE_TEST(QuantizedLinear, EachFormatMatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const Packing& packing : kPackings) {
      const PackedWeights weights(packing, {200, packing.group == 128 ? 384 : 320});
      for (const int64_t rows : {1, 2, 9, 12, 40, 45, 131, 150}) expect_float64<T>(backend, weights, rows);
    }
  });
}

LANEFUSE_TEST(QuantizedLinear, AnyDepthAndPlacement) {
  for (const Packing& packing : kPackings) {
    for (const Placement& placement : kPlacements) {
      for (const int64_t rows : {3, 50}) expect_float64<bf16>(backend, {packing, {70, 128}}, rows, placement);
    }
  }
  for (const int64_t depth : {0, 1, 17, 48, 129, 4200}) {
    for (const int64_t rows : {1, 35}) {
      expect_float64<bf16>(backend, {kPackings[0], {130, depth}}, rows);
      expect_float64<float>(backend, {kPackings[1], {9, depth}}, rows);
      expect_float64<fp16>(backend, {kPackings[2], {33, depth / 32 * 32}}, rows);
    }
  }
}

/// Rows and their misalignment that reach each of a GPU's kernels.
constexpr std::array<std::pair<int, int>, 3> kRowsForEachKernel{{{2, 0}, {40, 0}, {3, 1}}};

/// For f32 sums of f16 rows, each by itself. A weight keeps 11 bits, whatever its size.
void expect_each_sum_close(const Values& got, const Values& x, const PackedWeights& weights) {
  const Values exact = weights.exact();
  const int64_t depth = weights.depth();
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    double sum = 0;
    double sizes = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double product = x[i / weights.lines() * depth + k] * exact[i % weights.lines() * depth + k];
      sum += product;
      sizes += std::abs(product);
    }
    const auto within_f32 = [](double value) { return std::clamp(value, -0x1p128, 0x1p128); };
    if (std::isfinite(sum)) {
      ASSERT_NEAR(within_f32(got[i]), within_f32(sum), 0x1p-11 * sizes + 0x1p-149) << "sum " << i;
    } else {
      expect_same({got[i]}, {sum});
    }
  }
}

template <class T>
void expect_dequantized(Backend backend, const PackedWeights& weights) {
  const auto plain = as<T>(weights.exact());
  compare(backend, [&](Trial& trial) {
    const lf::QuantizedWeight packed = weights.in(trial);
    const auto out = trial.output<T>(weights.shape);
    run_gemm_op(trial,
                lf::DequantizeArgs{packed.codes(), packed.scales(), out, packed.format(), packed.zeros()});
    trial.expect_equal(out, to_doubles(plain));
    for (const auto& [rows, shift] : kRowsForEachKernel) {
      const auto x = random_rows<T>(trial, rows, weights.depth(), {shift});
      if constexpr (std::same_as<T, fp16>) {
        expect_each_sum_close(sums_of(trial, {x, packed}), to_doubles(trial.values(x)), weights);
      } else {
        expect_same(sums_of(trial, {x, packed}), sums_of(trial, {x, out}));
      }
    }
  });
}

LANEFUSE_TEST(QuantizedLinear, EveryCodeAndScaleGivesItsDequantizedWeight) {
  const Values extremes{0,
                        -0.0,
                        0x1p-133,
                        0x1p-126,
                        0x1p-24,
                        0x1p-14,
                        -1,
                        0x1.2p15,
                        0x1p120,
                        0x1.fep127,
                        reference::kInfinity,
                        reference::kNan};
  for_each_float_type([&]<class T>(T) {
    for (const Packing& packing : kPackings) {
      // Each line has one byte throughout, and one stored scale.
      PackedWeights weights(packing, {256, 128});
      for (size_t i = 0; i < weights.bytes.size(); ++i)
        weights.bytes[i] = static_cast<uint8_t>(i * 256 / weights.bytes.size());
      expect_dequantized<T>(backend, weights);
      weights = {packing, {packing.format == WeightFormat::kFp8Block ? 128 * 12 : 256, 128}};
      const size_t in_a_line = std::max<size_t>(1, weights.scales.size() / weights.lines());
      for (size_t i = 0; i < weights.scales.size(); ++i) {
        const double scale = extremes[i / in_a_line % extremes.size()];
        const size_t line = i / in_a_line;
        weights.scales[i] = packing.scale_type == DType::u8    ? static_cast<double>(line)
                            : packing.scale_type == DType::f16 ? to_doubles(as<fp16>({scale}))[0]
                                                               : scale;
      }
      if (packing.has_zeros) weights.zeros[6 * in_a_line] = 16;
      expect_dequantized<T>(backend, weights);
    }
  });
}

LANEFUSE_TEST(QuantizedLinear, RowsOfF16FindALinesLargestScaleAnywhere) {
  for (const Packing& packing : kPackings) {
    // A GPU reads the scales of the first one by one, and those of the second in chunks.
    for (const int64_t depth : {384, 9216}) {
      PackedWeights weights(packing, {packing.format == WeightFormat::kFp8Block ? 130 : 40, depth});
      const size_t across = weights.scales.size() / (packing.format == WeightFormat::kFp8Block ? 2 : 40);
      for (size_t i = 0; i < weights.scales.size(); ++i) {
        const size_t line = i / across;
        const bool is_largest = across - 1 - i % across == line * 37 % across;
        const int reach = packing.scale_type == DType::f16 ? 7 : 40;
        const int power = (static_cast<int>(line % 4) - 1) * reach + (is_largest ? 7 : 0);
        double& scale = weights.scales[i];
        scale =
            packing.scale_type == DType::u8 ? scale + power : std::ldexp(i % 3 == 0 ? -scale : scale, power);
        if (packing.scale_type == DType::f16) scale = to_doubles(as<fp16>({scale}))[0];
      }
      compare_products(backend, [&](Trial& trial) {
        const lf::QuantizedWeight packed = weights.in(trial);
        for (const auto& [rows, shift] : kRowsForEachKernel) {
          const auto x = random_rows<fp16>(trial, rows, depth, {shift});
          expect_each_sum_close(sums_of(trial, {x, packed}), to_doubles(trial.values(x)), weights);
        }
      });
    }
  }
}

LANEFUSE_TEST(QuantizedLinear, TheLastPartialBlockAndAZeroPointOfZero) {
  PackedWeights partial(kPackings[0], {1, 192});
  std::ranges::fill(partial.bytes, lf::e4m3(1.0F).bits);
  partial.scales = {1, 0.25};
  PackedWeights unshifted(kPackings[4], {1, 128});
  std::ranges::fill(unshifted.bytes, 0x33);
  unshifted.scales = {0.5};
  unshifted.zeros = {0};
  compare_products(backend, [&](Trial& trial) {
    const auto ones = trial.input({1, 192}, as<bf16>(Values(192, 1)));
    EXPECT_EQ(sums_of(trial, {ones, partial.in(trial)}), Values{144});
    EXPECT_NEAR(sums_of(trial, {.x = ones, .weight = partial.in(trial), .quantize_input = true})[0], 144,
                1e-4);
    EXPECT_EQ(sums_of(trial, {ones.slice(1, 0, 128), unshifted.in(trial)}), Values{192});
  });
}

template <class T>
void expect_the_same_rows(Backend backend, const PackedWeights& weights,
                          std::initializer_list<int64_t> counts, bool quantize_input = false) {
  const int64_t rows = std::max(counts);
  compare_products(backend, [&](Trial& trial) {
    const auto x = random_rows<T>(trial, rows, weights.depth());
    const lf::QuantizedWeight packed = weights.in(trial);
    const Values all = sums_of(trial, {.x = x, .weight = packed, .quantize_input = quantize_input});
    for (const int64_t count : counts) {
      if (count == rows) continue;
      const Values some = sums_of(
          trial, {.x = x.slice(0, rows - count, rows), .weight = packed, .quantize_input = quantize_input},
          {}, 1 + count % 3);
      expect_same(some, {all.end() - count * weights.lines(), all.end()});
    }
  });
}

LANEFUSE_TEST(QuantizedLinear, ARowsBitsDependOnNeitherBatchNorThreads) {
  for (const Packing& packing : kPackings) {
    expect_the_same_rows<bf16>(backend, {packing, {40, 4224}}, {1, 4, 5, 16, 17, 33, 70, 300});
    expect_the_same_rows<float>(backend, {packing, {40, 640}}, {1, 5, 40});
  }
  expect_the_same_rows<bf16>(backend, {kPackings[0], {140, 1040}}, {1, 17, 33, 70, 300}, true);
}

/// These fill a GPU with each of its larger tiles.
LANEFUSE_TEST(QuantizedLinear, ManyLines) {
  for (const int64_t lines : {12'000, 25'600}) {
    expect_the_same_rows<bf16>(backend, {kPackings[4], {lines, 256}}, {1, 12, 20, 50, 90, 110});
    expect_the_same_rows<fp16>(backend, {kPackings[0], {lines, 144}}, {1, 20, 50, 90, 110}, true);
    expect_the_same_rows<fp16>(backend, {kPackings[3], {lines, 128}}, {1, 12, 50});
  }
  expect_float64<bf16>(backend, {kPackings[0], {25'600, 144}}, 50, {}, true);
  expect_float64<bf16>(backend, {kPackings[5], {25'600, 160}}, 50);
  expect_float64<fp16>(backend, {kPackings[5], {25'600, 64}}, 50);
}

LANEFUSE_TEST(QuantizedLinear, QuantizedInputMatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const Packing& packing : {kPackings[0], kPackings[1]}) {
      for (const int64_t rows : {1, 2, 9, 12, 45, 150})
        expect_float64<T>(backend, {packing, {272, 336}}, rows, {}, true);
    }
  });
}

TEST(QuantizedLinear, AMatchingCpuFollowsTheDocumentedOrderForQuantizedInput) {
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  constexpr int64_t kRows = 5;
  constexpr int64_t kDepth = 400;
  const PackedWeights weights(kPackings[1], {40, kDepth});
  const auto [levels, scales] = as_fp8_rows(to_doubles(random_values<bf16>(kRows * kDepth, 5)), kDepth);
  Values expected;
  for (int64_t i = 0; i < kRows * weights.lines(); ++i) {
    const int64_t row = i / weights.lines() * kDepth;
    const int64_t line = i % weights.lines() * kDepth;
    float sum = 0;
    for (int64_t first = 0; first < kDepth; first += 128) {
      Values own;
      for (int64_t k = first; k < std::min(first + 128, kDepth); ++k) own.push_back(weights.level(line + k));
      const float block = reference::tensor_core_sum(std::span(levels).subspan(row + first, own.size()), own,
                                                     -6, {32, 13, -133, 13});
      sum = std::fma(
          block, static_cast<float>(weights.scale(line + first)) * static_cast<float>(scales[row + first]),
          sum);
    }
    expected.push_back(sum);
  }
  run_alone(Backend::kCpu, [&](Trial& trial) {
    expect_same(sums_of(trial,
                        {.x = random_rows<bf16>(trial, kRows, kDepth),
                         .weight = weights.in(trial),
                         .quantize_input = true},
                        lf::Matching::kHopper),
                expected);
  });
}

TEST(QuantizedLinear, GpusWithoutTheFp8UnitWidenTheRows) {
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  run_alone(Backend::kCpu, [](Trial& trial) {
    const auto x = random_rows<bf16>(trial, 3, 272);
    const auto [levels, scales] = as_fp8_rows(to_doubles(trial.values(x)), 272);
    std::vector<bf16> widened;
    widened.reserve(levels.size());
    for (size_t i = 0; i < levels.size(); ++i)
      widened.emplace_back(static_cast<float>(levels[i] * scales[i]));
    const lf::QuantizedWeight weight = PackedWeights(kPackings[0], {20, 272}).in(trial);
    for (const lf::Matching unit : {lf::Matching::kAmpere, lf::Matching::kBlackwell}) {
      expect_same(sums_of(trial, {.x = x, .weight = weight, .quantize_input = true}, unit),
                  sums_of(trial, {.x = trial.input(x.shape(), widened), .weight = weight}, unit));
    }
  });
}

LANEFUSE_TEST(QuantizedLinear, Refusals) {
  run_alone(backend, [](Trial& trial) {
    const lf::QuantizedWeight int4 = PackedWeights(kPackings[3], {8, 192}).in(trial);
    const lf::QuantizedWeight fp8 = PackedWeights(kPackings[0], {8, 200}).in(trial);
    const auto refuses = [](WeightFormat format, const lf::ConstAnyView& codes,
                            const lf::ConstAnyView& scales, const lf::ConstAnyView& zeros, const char* text) {
      expect_refusal([&] { return lf::QuantizedWeight(format, codes, scales, zeros); }, text);
    };
    refuses(WeightFormat{9}, int4.codes(), int4.scales(), {},
            "format must be one of its enum's values, but is 9");
    refuses(WeightFormat::kMxfp4, int4.codes(), int4.scales(), {}, "codes must have dtype u8, but has i32");
    refuses(WeightFormat::kInt4, int4.codes(), int4.scales().as<fp16>().slice(1, 0, 2), {},
            "scales must cut a row's 192 codes into groups of 32, 64 or 128, but has shape [8, 2]");
    refuses(WeightFormat::kInt4, int4.codes(), int4.scales(), int4.zeros().as<uint8_t>().slice(0, 0, 7),
            "zeros must have shape [8, 3], but has [7, 3]");
    refuses(WeightFormat::kFp8Row, fp8.codes(), fp8.scales(), {},
            "scales must have shape [8, 1], but has [1, 2]");
    refuses(WeightFormat::kFp8Block, fp8.codes(), fp8.scales(), int4.zeros(), "only int4 has zero points");
    refuses(WeightFormat::kFp8Block, fp8.codes().as<lf::e4m3>().transpose(0, 1), fp8.scales(), {},
            "must have stride 1");

    lf::LinearArgs good{random_rows<bf16>(trial, 2, 192), int4, untouchable<bf16>(trial, {2, 8})};
    good.scratch = trial.scratch(1 << 16);
    expect_op_refusal(
        trial, good, [&](auto& args) { args.weight = fp8; },
        "weight must have shape [8, 192], but has [8, 200]");
    expect_op_refusal(
        trial, good, [](auto& args) { args.quantize_input = true; },
        "quantize_input needs weight in fp8_block or fp8_row, but it has codes of i32");
    expect_op_refusal(
        trial, good,
        [&](auto& args) {
          args.out = {const_cast<void*>(int4.codes().data()), DType::bf16, {2, 8}, int4.codes().device()};
        },
        "overlap");
    good.x = random_rows<bf16>(trial, 2, 200);
    good.weight = fp8;
    expect_op_refusal(
        trial, good, [](auto& args) { args.quantize_input = true; },
        "start and end on 16 bytes, but they have shape [8, 200]");
  });
}

}  // namespace
