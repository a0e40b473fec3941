#include <future>

#include "../../fixtures/reference/moe.h"
#include "../support.h"
#include "gemm_kernels.h"

namespace {

constexpr int64_t kSources = 11;
constexpr int64_t kDepth = 72;

/// Two groups with rows around them, gathered through indices of which some name no row.
struct Gathered {
  int64_t size;
  int64_t sums;
  int64_t height = 2 * size + 3;
  Values sizes{double(size), double(size)};
  Values offsets{double(size + 2), 1};
  Values gather = repeated({3, 10, 0, -1, 3, 11, 7, INT32_MAX, 1, INT32_MIN, 5, 2, 9}, height);
  Values rows = small_integers(kSources * kDepth, 1);
  Values weights = small_integers(2 * sums * kDepth, 2);

  template <class T>
  lf::GroupedGemm<T> on(Trial& trial) const {
    return {trial.input({kSources, kDepth}, as<T>(rows)), trial.input({2, sums, kDepth}, as<T>(weights)),
            trial.input({2}, as<int32_t>(sizes)), trial.input({2}, as<int32_t>(offsets)),
            trial.input({height}, as<int32_t>(gather))};
  }

  [[nodiscard]] Values products() const {
    Values picked(height * kDepth);
    for (int64_t y = 0; y < height; ++y) {
      if (gather[y] >= 0 && gather[y] < kSources)
        std::copy_n(&rows[size_t(gather[y]) * kDepth], kDepth, &picked[y * kDepth]);
    }
    return reference::grouped_gemm(picked, height, {weights, size_t(sums), kDepth}, sizes, offsets);
  }
};

LANEFUSE_TEST(GemmPattern, GathersRowsPairsSumsAndKeepsOtherRows) {
  for (const int64_t size : {9, 100, 333}) {
    for (const int64_t width : {5, 40, 136}) {
      const Gathered problem{size, 2 * width};
      const Values products = problem.products();
      Values expected(problem.height * width, 99);
      for (int64_t y = 1; y < problem.height - 1; ++y) {
        for (int64_t x = 0; x < width && y != size + 1; ++x)
          expected[y * width + x] = products[y * 2 * width + x] - 2 * products[(y * 2 + 1) * width + x];
      }
      compare_products(backend, [&](Trial& trial) {
        const auto out = trial.in_place({problem.height, width}, std::vector<float>(expected.size(), 99));
        trial.run(
            [&](auto stream) { gemm_kernels(stream).difference(stream, problem.on<bf16>(trial), out); });
        trial.expect_equal(out, expected);
      });
    }
  }
}

LANEFUSE_TEST(GemmPattern, ReadsInTheEpilogue) {
  for (const int64_t size : {4, 100, 333}) {
    for (const int64_t width : {5, 136}) {
      Gathered problem{size, width, 2 * size};
      problem.offsets = {double(size), 0};
      const Values scale = small_integers(problem.height, 3);
      const Values bias = small_integers(2 * width, 4);
      const Values residual = small_integers(problem.height * width, 5);
      const bool negates = size == 100;
      Values expected = problem.products();
      for (int64_t i = 0; i < std::ssize(expected); ++i) {
        const int64_t group = i / width < size ? 1 : 0;
        expected[i] = (expected[i] * scale[i / width] + bias[group * width + i % width] + 2 * residual[i]) *
                      (negates ? -1 : 1);
      }
      compare_products(backend, [&](Trial& trial) {
        const EpilogueViews views{
            trial.input({problem.height, 1}, as<float>(scale)), trial.input({2, width}, as<fp16>(bias)),
            trial.input({problem.height, width}, as<float>(residual)),
            trial.output<float>({problem.height, width}), trial.output<fp16>({problem.height, width})};
        trial.run([&](auto stream) {
          gemm_kernels(stream).with_reads(stream, problem.on<bf16>(trial), views, negates);
        });
        trial.expect_equal(views.unrounded, expected);
        trial.expect_equal(views.out, expected);
      });
    }
  }
}

LANEFUSE_TEST(GemmPattern, DenseWithBroadcastReadsAndItsRefusals) {
  const Values x = small_integers(40 * kDepth, 1);
  const Values w = small_integers(16 * kDepth, 2);
  Values expected = reference::Linear{{w, 16, kDepth}}.of_rows(x, 40);
  for (double& value : expected) value = 3 * value + 1 + 2 * 5;
  compare_products(backend, [&](Trial& trial) {
    const lf::Gemm<bf16> gemm{trial.input({40, kDepth}, as<bf16>(x)), trial.input({16, kDepth}, as<bf16>(w))};
    const EpilogueViews good{trial.input<float>({1, 1}, {3}),
                             trial.input({16}, as<fp16>(Values(16, 1))),
                             trial.input({16}, as<float>(Values(16, 5))),
                             {},
                             trial.output<fp16>({40, 16})};
    trial.run([&](auto stream) {
      gemm_kernels(stream).with_reads(stream, gemm, good, false);
      const auto refuses = [&](const auto& spoil, const std::string& text) {
        EpilogueViews views = good;
        spoil(views);
        expect_refusal([&] { gemm_kernels(stream).with_reads(stream, gemm, views, true); },
                       "execute_gemm: " + text);
      };
      refuses([](auto& v) { v.bias = v.bias.broadcast_to({2, 16}); },
              "PerGroup operand 3 must have a row for each of 1 groups");
      refuses([](auto& v) { v.scale = v.scale.broadcast_to({40, 2}); },
              "PerRow operand 1 must have shape [40, 1]");
      refuses([](auto& v) { v.residual = v.residual.slice(0, 0, 8); }, "operand 5 of extent");
    });
    trial.expect_equal(good.out, expected);
  });
}

LANEFUSE_TEST(GemmPattern, RunsFromANewThread) {
  const Gathered problem{100, 16};
  compare_products(backend, [&](Trial& trial) {
    const lf::GroupedGemm<bf16> gemm = problem.on<bf16>(trial);
    const std::vector<float> zeros(problem.height * 8);
    const auto here = trial.in_place({problem.height, 8}, zeros);
    const auto there = trial.in_place({problem.height, 8}, zeros);
    trial.run([&](auto stream) {
      gemm_kernels(stream).difference(stream, gemm, here);
      std::async(std::launch::async, [&] { gemm_kernels(stream).difference(stream, gemm, there); }).get();
    });
    trial.expect_equal(there, to_doubles(trial.values(here)));
  });
}

LANEFUSE_TEST(GemmPattern, ScalarOperationsAndWrappedWritesOfBytes) {
  for (const int64_t width : {19, 160}) {
    const Gathered problem{140, width};
    Values expected = problem.products();
    for (double& value : expected) value -= 7 * std::floor(value / 7);
    compare_products(backend, [&](Trial& trial) {
      const auto out = trial.output<uint8_t>({problem.height, width});
      lf::GroupedGemm<float> gemm = problem.on<float>(trial);
      gemm.zeroes_other_rows = true;
      trial.run([&](auto stream, TF fusion) { gemm_kernels(stream).remainders(stream, fusion, gemm, out); });
      trial.expect_equal(out.flip(0), expected);
    });
  }
}

LANEFUSE_TEST(GemmPattern, WeightsInAFormatOfOnesOwn) {
  constexpr int64_t kWidth = 136;
  constexpr int64_t kLength = 288;
  constexpr int64_t kBlocks = 5;
  const Values scales = repeated({1, 0.5, -2, 4, 0.25, 1, 2}, kWidth / 2 * kBlocks);
  for (const int bits : {4, 8}) {
    std::vector<uint8_t> bytes(kWidth * kLength * bits / 8);
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<uint8_t>(i * 37 + i / 251);
    Values weights(kWidth * kLength);
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      const int nibble = bytes[i / 2] >> (i % 2 * 4) & 15;
      const double scale = scales[i / kLength / 2 * kBlocks + i % kLength / 64];
      weights[i] =
          bits == 4 ? (nibble * nibble - 3) * scale : static_cast<int8_t>(bytes[i]) * 0x1p-30 / scale;
    }
    for (const auto& [height, shift] : {std::pair{1, 0}, {20, 0}, {200, 0}, {3, 1}}) {
      const Values x = small_integers(height * kLength, 1);
      compare_products(backend, [&](Trial& trial) {
        const auto codes = trial.input({kWidth, kLength * bits / 8}, bytes);
        const auto stored = trial.input({kWidth / 2, kBlocks}, as<fp16>(scales));
        const auto out = trial.output<float>({height, kWidth});
        const auto run = [&]<class T>(T) {
          const auto rows = trial.input({height, kLength}, as<T>(x), {shift});
          trial.run([&](auto s) { gemm_kernels(s).own_format(s, rows, codes, stored, out); });
        };
        bits == 4 ? run(bf16{}) : run(fp16{});
        trial.expect_equal(out, reference::Linear{{weights, kWidth, kLength}}.of_rows(x, height));
      });
    }
  }
}

LANEFUSE_TEST(GemmPattern, RefusesBadInputBeforeWriting) {
  compare_products(backend, [&](Trial& trial) {
    const lf::GroupedGemm<bf16> good = Gathered{2, 16}.on<bf16>(trial);
    const auto out = untouchable<float>(trial, {7, 8});
    const auto refuses = [&](const auto& spoil, const char* text) {
      lf::GroupedGemm<bf16> gemm = good;
      spoil(gemm);
      trial.run([&](auto s) { expect_refusal([&] { gemm_kernels(s).difference(s, gemm, out); }, text); });
    };
    refuses([](auto& g) { g.weights = g.weights.slice(1, 0, 8); },
            "execute_grouped_gemm: weights must have shape [2, 16, 72], but has [2, 8, 72]");
    refuses([](auto& g) { g.gather = {}; }, "the Write must have one plane of 11 rows");
    refuses([](auto& g) { g.sizes = {}; }, "sizes is required");
    refuses([](auto& g) { g.offsets = g.gather; }, "offsets must have shape [2], but has [7]");
    refuses([&](auto& g) { g.gather = {reinterpret_cast<const int32_t*>(out.data()), {7}, out.device()}; },
            "overlaps gather");
  });
}

}  // namespace
