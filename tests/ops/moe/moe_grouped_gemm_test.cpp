#include "../../shipped_ops.h"

namespace {

struct Problem {
  Values sizes;
  int64_t width;
  int64_t depth;
  Values offsets{};  // Without gaps, if empty.
  int64_t rows = 0;

  [[nodiscard]] Problem completed() const {
    Problem whole = *this;
    if (!offsets.empty()) return whole;
    for (const double size : sizes)
      whole.offsets.push_back(static_cast<double>(std::exchange(whole.rows, whole.rows + int64_t(size))));
    return whole;
  }
  [[nodiscard]] int64_t experts() const { return std::ssize(sizes); }

  template <class T>
  lf::MoeGroupedGemmArgs args(Trial& trial, const Values& x, const Values& w,
                              Placement placement = {}) const {
    return {trial.input({rows, depth}, as<T>(x), placement),
            trial.input({experts(), width, depth}, as<T>(w), placement),
            trial.input({experts()}, as<int32_t>(sizes), placement),
            trial.input({experts()}, as<int32_t>(offsets), placement),
            trial.output<T>({rows, width}, placement)};
  }
  [[nodiscard]] Values exact(const Values& x, const Values& w) const {
    return reference::grouped_gemm(x, rows, {w, size_t(width), size_t(depth)}, sizes, offsets);
  }
};

/// With exact sums, one lost or repeated product shows, and the backends must give the same bits.
template <class... Types>
void check_exactly(Backend backend, const Problem& given, Placement placement = {}) {
  const Problem problem = given.completed();
  const Values x = small_integers(problem.rows * problem.depth, 1);
  const Values w = small_integers(problem.experts() * problem.width * problem.depth, 2);
  const Values exact = problem.exact(x, w);
  const auto check = [&]<class T>(T) {
    Values expected = exact;
    for (double& value : expected) value = reference::rounded(value, kFormatOf<T>);
    compare_products(backend, [&](Trial& trial) {
      const auto args = problem.args<T>(trial, x, w, placement);
      run_gemm_op(trial, args);
      trial.expect_equal(args.out.template as<T>(), expected);
    });
  };
  (check(Types{}), ...);
}

/// On a GPU these get the streaming kernel, large tiles, and large tiles in pairs of blocks.
const std::vector<Values> kLoads{{3, 0, 9, 1}, {70, 0, 170, 1}, {330, 5, 161}};

LANEFUSE_TEST(MoeGroupedGemm, EveryDepthAndDtype) {
  for (const Values& sizes : kLoads) {
    for (const int64_t depth : {0, 1, 7, 8, 31, 32, 64, 72, 200, 264, 1027, 2056})
      check_exactly<float, fp16, bf16>(backend, {sizes, 24, depth});
  }
}

LANEFUSE_TEST(MoeGroupedGemm, EveryWidth) {
  for (const Values& sizes : kLoads) {
    for (const int64_t width : {0, 1, 3, 8, 15, 17, 64, 127, 129, 256, 264, 523})
      check_exactly<float, bf16>(backend, {sizes, width, 40});
  }
}

LANEFUSE_TEST(MoeGroupedGemm, EveryGroupSize) {
  Values sizes(180);
  std::iota(sizes.begin(), sizes.end(), 0);
  check_exactly<float, fp16>(backend, {sizes, 40, 72});
  for (double& size : sizes) size += 155;
  check_exactly<bf16>(backend, {sizes, 8, 72});
  for (int size = 0; size <= 20; ++size) check_exactly<bf16>(backend, {{double(size), 1}, 40, 72});
}

LANEFUSE_TEST(MoeGroupedGemm, MoreTilesThanBlocks) {
  check_exactly<bf16>(backend, {Values(1024, 2), 48, 328});
  check_exactly<float, bf16>(backend, {Values(1000, 3), 16, 328});
  check_exactly<fp16>(backend, {Values(150, 170), 8, 328});
}

LANEFUSE_TEST(MoeGroupedGemm, EveryPlacement) {
  for (const Values& sizes : kLoads) {
    for (const Placement placement : kPlacements)
      check_exactly<float, bf16>(backend, {sizes, 48, 96}, placement);
  }
}

LANEFUSE_TEST(MoeGroupedGemm, RowsInNoGroupAreZero) {
  check_exactly<float, bf16>(backend, {{2, 0, 3}, 19, 16, {9, 4, 1}, 14});
  check_exactly<float, bf16>(backend, {{200, 90}, 264, 16, {300, 7}, 2000});
  check_exactly<bf16>(backend, {{0, 0}, 8, 8, {0, 0}, 100});
  check_exactly<bf16>(backend, {{0, 0}, 8, 8});
}

LANEFUSE_TEST(MoeGroupedGemm, LongSumsKeepTheirDtypesAccuracy) {
  for (const Values& sizes : {Values{2}, Values{70}}) {
    const Problem problem = Problem{sizes, 32, 7168}.completed();
    for_each_float_type([&]<class T>(T) {
      const auto check = [&](const std::vector<T>& rows, const std::vector<T>& weights) {
        const Values x = repeated(to_doubles(rows), problem.rows * problem.depth);
        const Values w = repeated(to_doubles(weights), problem.width * problem.depth);
        compare_products(backend, [&](Trial& trial) {
          const auto args = problem.args<T>(trial, x, w);
          run_gemm_op(trial, args);
          trial.expect_close_after_gemm(args.out.template as<T>(), problem.exact(x, w));
        });
      };
      check(random_values<T>(100'003, 1), random_values<T>(100'019, 2));
      // The roundings of equal terms don't cancel.
      for (const double weight : {0.1, 0.3}) check(as<T>({1}), as<T>({weight}));
    });
  }
}

LANEFUSE_TEST(MoeGroupedGemm, TransposedFlippedAndSharedWeights) {
  for (const Values& sizes : kLoads) {
    const Problem problem = Problem{sizes, 16, 16}.completed();
    const Values x = small_integers(problem.rows * 16, 1);
    const Values w = small_integers(problem.experts() * 16 * 16, 2);
    compare_products(backend, [&](Trial& trial) {
      const auto stored = trial.input({problem.experts(), 16, 16}, as<bf16>(w));
      for (const auto& view : {stored.transpose(1, 2), stored.flip(0), stored.flip(1),
                               stored.slice(0, 1, 2).broadcast_to(stored.shape())}) {
        auto args = problem.args<bf16>(trial, x, w);
        args.weights = view;
        run_gemm_op(trial, args);
        trial.expect_equal(args.out.as<bf16>(), problem.exact(x, to_doubles(trial.values(view))));
      }
    });
  }
}

LANEFUSE_TEST(MoeGroupedGemm, OffsetsPast32Bits) {
  constexpr int64_t kStride = int64_t{1} << 30;
  for (const Values& sizes : {Values{1, 2, 3}, Values{30, 30, 30}}) {
    const Problem problem = Problem{sizes, 8, 8}.completed();
    const Values x = small_integers(problem.rows * 8, 1);
    const Values w = small_integers(int64_t{3} * 64, 2);
    compare(backend, [&](Trial& trial) {
      auto args = problem.args<bf16>(trial, x, w);
      trial.run([&](auto stream) {
        const lf::Buffer<bf16> memory(stream, {2 * kStride + 64});  // Only three pages are ever touched.
        for (int64_t e = 0; e < 3; ++e)
          lf::detail::copy_bytes(stream, memory.data() + e * kStride, args.weights.as<bf16>().data() + e * 64,
                                 128);
        args.weights = lf::View<bf16>(memory.data(), {3, 8, 8}, {kStride, 8, 1}, memory.device());
        lf::moe_grouped_gemm(stream, args);
        stream.synchronize();
      });
      trial.expect_equal(args.out.as<bf16>(), problem.exact(x, w));
    });
  }
}

LANEFUSE_TEST(MoeGroupedGemm, WrongGroupsThrowOnTheCpuAndGiveNanOnTheGpu) {
  for (const int64_t rows : {10, 100, 700}) {
    const Values x = small_integers(rows * 8, 1);
    const Values w = small_integers(int64_t{4} * 64, 2);
    const Problem wrong{{-5, 6, INT32_MAX, INT32_MAX}, 8, 8, {1, -4, 7, INT32_MAX}, rows};
    const Problem overlapping{Values(4, double(rows)), 8, 8, Values(4, 0), rows};
    run_alone(backend, [&](Trial& trial) {
      const auto args = [&](const Problem& problem) {
        const lf::DType dtype = rows == 100 ? lf::DType::f32 : lf::DType::bf16;
        return dtype == lf::DType::f32 ? problem.args<float>(trial, x, w) : problem.args<bf16>(trial, x, w);
      };
      if (backend == Backend::kCuda) {
        // Only the rows from `first` to `end` are right, and they are the first group's.
        const auto expect_only = [&](const Problem& problem, int64_t first, int64_t end) {
          const auto call = problem.args<bf16>(trial, x, w);
          run_gemm_op(trial, call);
          Values exact = Problem{{double(rows)}, 8, 8, {0}, rows}.exact(x, w);
          std::fill_n(exact.begin(), 8 * first, reference::kNan);
          std::fill(exact.begin() + 8 * end, exact.end(), reference::kNan);
          trial.expect_equal(call.out.as<bf16>(), exact);
        };
        expect_only(wrong, 0, 0);
        expect_only(overlapping, 0, 0);
        expect_only({{3, 4, 0, 0}, 8, 8, {2, double(rows - 2), 0, 0}, rows}, 2, 5);
        expect_only({{3, 1, 0, 0}, 8, 8, {2, double(rows), 0, 0}, rows}, 2, 5);
        return expect_only({{double(rows - 2), 2, 0, -1}, 8, 8, {0, double(rows - 4), 0, 0}, rows}, 0,
                           rows - 4);
      }
      expect_refusal([&] { run_gemm_op(trial, args(wrong)); },
                     "moe_grouped_gemm: true_offsets[0] = 1 and true_sizes[0] = -5 are no range within the");
      expect_refusal([&] { run_gemm_op(trial, args(overlapping)); }, "overlap those of true_offsets[");
    });
  }
}

LANEFUSE_TEST(MoeGroupedGemm, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto rows = untouchable<bf16>(trial, {5, 8});
    const auto weights = untouchable<bf16>(trial, {2, 8, 8});
    const lf::MoeGroupedGemmArgs good{rows, weights, trial.input<int32_t>({2}, {2, 3}),
                                      trial.input<int32_t>({2}, {0, 2}), untouchable<bf16>(trial, {5, 8})};
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.weights = weights.slice(2, 0, 7); },
            "moe_grouped_gemm: weights must have shape [2, 8, 8], but has [2, 8, 7]");
    refuses([&](auto& a) { a.weights = rows; }, "weights must have shape [experts, n, 8], but has [5, 8]");
    refuses([&](auto& a) { a.weights = untouchable<fp16>(trial, {2, 8, 8}); },
            "weights must have dtype bf16");
    refuses(
        [&](auto& a) {
          a.weights = weights.slice(0, 0, 1).broadcast_to({1025, 8, 8});
          a.true_sizes = a.true_offsets = untouchable<int32_t>(trial, {1025});
        },
        "weights must hold from 1 to 1024 matrices, but has shape [1025, 8, 8]");
    refuses([&](auto& a) { a.rows = rows.slice(0, 0, 1).broadcast_to({int64_t{1} << 31, 8}); },
            "rows may have no dimension longer than 2^30");
    refuses([&](auto& a) { a.true_sizes = untouchable<int32_t>(trial, {3}); },
            "true_sizes must have shape [2]");
    refuses([&](auto& a) { a.out = untouchable<bf16>(trial, {5, 9}); }, "out must have shape [5, 8]");
    refuses([&](auto& a) { a.out = rows; }, "overlaps rows");
  });
}

LANEFUSE_TEST(MoeGroupedGemm, Object) {
  const lf::MoeGroupedGemmNopadFwdOp op({.num_experts = 2, .n = 8, .k = 16, .dtype = lf::DType::bf16});
  const Values w = small_integers(int64_t{2} * 8 * 16, 2);
  for (const Values& sizes : {Values{1, 2}, Values{90, 0}, Values{2, 1}}) {
    const Problem problem = Problem{sizes, 8, 16}.completed();
    const Values x = small_integers(problem.rows * 16, 1);
    run_alone(backend, [&](Trial& trial) {
      const auto args = problem.args<bf16>(trial, x, w);
      const auto forward = [&](const lf::MoeGroupedGemmNopadFwdOp& object) {
        trial.run([&](auto s) {
          object.forward(s, args.rows, args.weights, args.true_sizes, args.true_offsets, args.out);
        });
      };
      forward(op);
      trial.expect_equal(args.out.as<bf16>(), problem.exact(x, w));
      const auto refuses = [&](const lf::MoeGroupedGemmConfig& config, const char* text) {
        expect_refusal([&] { forward(lf::MoeGroupedGemmNopadFwdOp(config)); }, text);
      };
      refuses({.num_rows = 7}, "MoeGroupedGemmNopadFwdOp: num_rows is committed to 7");
      refuses({.num_experts = 3}, "num_experts is committed to 3, but is 2 for weights");
      refuses({.n = 16}, "n is committed to 16, but is 8");
      refuses({.k = 8}, "k is committed to 8, but is 16");
      refuses({.dtype = lf::DType::f32}, "dtype is committed to f32, but is bf16");
    });
  }
  EXPECT_EQ(op.plan_count(), 2);
}

}  // namespace
