#include "../shipped_ops.h"

namespace {

const Values kPattern{1, 2, 3, 4};
const Values kNormedPattern{0.365148, 0.730297, 1.095445, 1.460593};

struct Layouts {
  Placement inputs{};
  Placement weight{};
  Placement outputs{};
};

template <class T, class Weight = T>
void check_random(Backend backend, const lf::Dims& shape, const Layouts& layouts = {},
                  float weight_offset = 0) {
  const lf::Extent extent = lf::detail::Layout(shape).extent();
  const auto x = random_values<T>(extent.elements(), 1);
  const auto residual = random_values<T>(extent.elements(), 2);
  const auto weight = random_values<Weight>(extent.width, 3);
  const Values sum = reference::rounded_sum(to_doubles(x), to_doubles(residual), kFormatOf<T>);
  const Values normed = reference::rms_norm(sum, to_doubles(weight), 1e-6, weight_offset);
  compare(backend, [&](Trial& trial) {
    const auto y = trial.output<T>(shape, layouts.outputs);
    const auto residual_out = trial.output<T>(shape, layouts.outputs);
    run_op(trial, lf::FusedAddRmsNormArgs{.x = trial.input(shape, x, layouts.inputs),
                                          .residual = trial.input(shape, residual, layouts.inputs),
                                          .weight = trial.input({extent.width}, weight, layouts.weight),
                                          .y = y,
                                          .residual_out = residual_out,
                                          .weight_offset = weight_offset});
    trial.expect_equal(residual_out, sum);
    trial.expect_close(y, normed);
  });
}

template <class T>
struct Outputs {
  lf::View<T> y;
  lf::View<T> residual_out;
};

/// With the same weight in each column, and one row of residual for all.
template <class T>
Outputs<T> normalize(Trial& trial, lf::View<const T> x, const Values& residual = {0}, double weight = 1,
                     float weight_offset = 0) {
  const int64_t width = x.extent().width;
  const Outputs<T> out{trial.output<T>(x.shape()), trial.output<T>(x.shape())};
  run_op(trial,
         lf::FusedAddRmsNormArgs{
             .x = x,
             .residual = trial.input({width}, as<T>(repeated(residual, width))).broadcast_to(x.shape()),
             .weight = trial.input({width}, as<T>(Values(width, weight))),
             .y = out.y,
             .residual_out = out.residual_out,
             .weight_offset = weight_offset});
  return out;
}

LANEFUSE_TEST(FusedAddRmsNorm, EveryLengthAndDtype) {
  for (const int64_t length : swept_lengths()) {
    for_each_float_type([&]<class T>(T) { check_random<T>(backend, {3, length}); });
  }
}

LANEFUSE_TEST(FusedAddRmsNorm, EveryPlacement) {
  for (const Placement placement : kPlacements) {
    for (const int64_t length : {5, 64, 771, 4096, 8200}) {
      check_random<bf16>(backend, {4, length}, {.inputs = placement});
      check_random<fp16>(backend, {4, length}, {.weight = placement});
      check_random<float>(backend, {4, length}, {.outputs = placement});
    }
  }
}

LANEFUSE_TEST(FusedAddRmsNorm, ManyRows) {
  for (const int64_t length : {264, 1152, 4096, 8192, 16384}) {
    check_random<bf16>(backend, {130, length});
    check_random<float>(backend, {130, length});
  }
  check_random<bf16>(backend, {70'000, 8});
  check_random<float>(backend, {300, 4100});  // Enough for streaming stores, in rows of mixed alignment.
}

LANEFUSE_TEST(FusedAddRmsNorm, FloatWeightsAndOffset) {
  for (const int64_t length : {13, 4096}) {
    check_random<bf16, float>(backend, {2, length}, {}, 1);
    check_random<fp16, float>(backend, {2, length});
  }
}

LANEFUSE_TEST(FusedAddRmsNorm, AnyRank) {
  check_random<bf16>(backend, {64});
  check_random<bf16>(backend, {2, 3, 1, 2, 2, 3, 2, 16}, {.inputs = {.row_padding = 8}});
  const auto x = random_values<float>(2L * 3 * 4 * 5 * 8);
  compare(backend, [&](Trial& trial) {
    const auto shuffled =
        trial.input({2, 3, 4, 5, 8}, x).transpose(0, 2).flip(1);  // No one pitch for the planes.
    trial.expect_close(normalize(trial, shuffled).y,
                       reference::rms_norm(to_doubles(trial.values(shuffled)), Values(8, 1)));
  });
}

LANEFUSE_TEST(FusedAddRmsNorm, StridedViews) {
  compare(backend, [&](Trial& trial) {
    const auto transposed = trial.input<float>({2, 2}, {3, 6, 4, 8}).transpose(0, 1);
    trial.expect_close(normalize(trial, transposed).y, repeated({0.848528, 1.131371}, 4));

    Values qkv(5UL * 768, reference::kNan);
    for (size_t i = 0; i < qkv.size(); ++i) {
      if (i % 768 < 256) qkv[i] = kPattern[i % 4];
    }
    const auto heads = trial.input({5, 12, 64}, as<bf16>(qkv)).slice(1, 0, 4);
    trial.expect_close(normalize(trial, heads).y, repeated(kNormedPattern, 5UL * 256));
  });
}

LANEFUSE_TEST(FusedAddRmsNorm, OffsetsPast32Bits) {
  constexpr int64_t kStride = int64_t{1} << 30;
  compare(backend, [&](Trial& trial) {
    const auto zeros = trial.input({3, 8}, as<bf16>(Values(24)));
    const auto pattern = trial.input({3, 8}, as<bf16>(repeated(kPattern, 24)));
    const auto ones = trial.input({8}, as<bf16>(Values(8, 1)));
    const auto y = trial.output<bf16>({3, 8});
    const auto sum = trial.output<bf16>({3, 8});
    trial.run([&](auto stream) {
      const lf::Buffer<bf16> memory(stream, {2 * kStride + 8});  // Only three pages are ever touched.
      const lf::View<bf16> far_apart(memory.data(), {3, 8}, {kStride, 1}, memory.device());
      lf::fused_add_rms_norm(stream, {pattern, zeros, ones, y, far_apart});
      lf::fused_add_rms_norm(stream, {far_apart, zeros, ones, y, sum});
      stream.synchronize();
    });
    trial.expect_close(y, repeated(kNormedPattern, 24));
  });
}

LANEFUSE_TEST(FusedAddRmsNorm, RoundsOnceAndFromTheRoundedSum) {
  compare(backend, [&](Trial& trial) {
    const auto pattern = trial.input({4}, as<bf16>(kPattern));
    trial.expect_equal(normalize(trial, pattern, {0}, 1.1875).y,
                       {0.43359375, 0.8671875, 1.3046875, 1.734375});
    trial.expect_equal(normalize(trial, pattern, {0}, 0x1p-8, 1).y,
                       {0.3671875, 0.734375, 1.1015625, 1.46875});
    trial.expect_equal(normalize(trial, pattern, {0x1p-8, 0, 0, 0}).y.slice(0, 0, 1), {0.365234375});
    trial.expect_equal(normalize(trial, pattern, {3.0 / 512}).residual_out.slice(0, 0, 1), {1.0078125});
    trial.expect_equal(normalize(trial, trial.input({1, 64}, as<fp16>(Values(64, 60000)))).y, Values(64, 1));
  });
}

LANEFUSE_TEST(FusedAddRmsNorm, InPlace) {
  for (const int64_t length : {7, 4096, 9001, 70'000}) {
    const auto x = random_values<bf16>(2 * length, 1);
    const auto residual = random_values<bf16>(2 * length, 2);
    const Values sum = reference::rounded_sum(to_doubles(x), to_doubles(residual), reference::kBf16);
    for (const bool crossed : {false, true}) {
      compare(backend, [&](Trial& trial) {
        const auto a = trial.in_place({2, length}, x);
        const auto b = trial.in_place({2, length}, residual);
        const auto ones = trial.input({length}, as<bf16>(Values(length, 1)));
        run_op(trial, lf::FusedAddRmsNormArgs{a, b, ones, crossed ? b : a, crossed ? a : b});
        trial.expect_equal(crossed ? a : b, sum);
        trial.expect_close(crossed ? b : a, reference::rms_norm(sum, Values(length, 1)));
      });
    }
  }
}

LANEFUSE_TEST(FusedAddRmsNorm, RowDoesNotDependOnTheBatch) {
  const auto x = random_values<float>(200L * 4096);
  compare(backend, [&](Trial& trial) {
    const auto batch = trial.input({200, 4096}, x);
    const auto in_batch = normalize(trial, batch).y.slice(0, 77, 78);
    trial.expect_equal(normalize(trial, batch.slice(0, 77, 78)).y, to_doubles(trial.values(in_batch)));
  });
}

LANEFUSE_TEST(FusedAddRmsNorm, NoWork) {
  check_random<bf16>(backend, {0, 64});
  check_random<bf16>(backend, {4, 0});
  check_random<bf16>(backend, {2, 0, 8});
}

LANEFUSE_TEST(FusedAddRmsNorm, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto x = untouchable<bf16>(trial, {4, 8});
    const auto wide = untouchable<bf16>(trial, {4, 16});
    const lf::FusedAddRmsNormArgs good{x, untouchable<bf16>(trial, {4, 8}), untouchable<bf16>(trial, {8}),
                                       untouchable<bf16>(trial, {4, 8}), untouchable<bf16>(trial, {4, 8})};
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.residual = wide; },
            "fused_add_rms_norm: residual must have shape [4, 8], but has [4, 16]");
    refuses([&](auto& a) { a.weight = untouchable<bf16>(trial, {7}); },
            "weight must have shape [8], but has [7]");
    refuses([&](auto& a) { a.weight = untouchable<fp16>(trial, {8}); },
            "weight must have dtype bf16 or f32, but has f16");
    refuses([&](auto& a) { a.x = untouchable<int32_t>(trial, {4, 8}); },
            "x must have dtype f32 or f16 or bf16, but has i32");
    refuses([&](auto& a) { a.y = {}; }, "y is required");
    refuses([&](auto& a) { a.eps = -1; }, "eps must be 0 or more, but is -1");
    refuses([&](auto& a) { a.y = a.residual_out; }, "overlaps y");
    refuses([&](auto& a) { a.y = x.flip(0); }, "overlaps x");
    refuses([&](auto& a) { a.y = wide.slice(1, 0, 8), a.residual_out = wide.slice(1, 7, 15); }, "overlaps y");
    refuses([&](auto& a) { a.y = wide.slice(0, 0, 1).slice(1, 0, 8).broadcast_to({4, 8}); },
            "overlaps itself");
    refuses([&](auto& a) { a.x = lf::View<bf16>(x.data(), {4, 8}, lf::Device::cuda(5)); },
            "x is on cuda:5, but the stream is on c");
    refuses([&](auto& a) { a.x = lf::View<bf16>(nullptr, {4, 8}, x.device()); },
            "x has shape [4, 8] but a null pointer");
  });
}

}  // namespace
