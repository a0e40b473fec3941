#include "../shipped_ops.h"

namespace {

template <class T>
std::vector<T> terms(int64_t count) {
  return random_values<T>(count, 1, std::integral<T> ? 1000 : 2);
}

template <class T>
void check_random(Backend backend, const lf::Dims& shape, const lf::CumsumArgs& options = {},
                  Placement in = {}, Placement out = {}) {
  const auto values = terms<T>(lf::detail::Layout(shape).extent().elements());
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input(shape, values, in);
    const auto sums = trial.output<T>(shape, out);
    lf::CumsumArgs args = options;
    args.x = x;
    args.out = sums;
    run_op(trial, args);
    const auto rows = x.transpose(args.dim, -1);
    trial.expect_close(
        sums.transpose(args.dim, -1),
        reference::cumsum(to_doubles(trial.values(rows)), rows.extent().width, args.exclusive, args.reverse));
  });
}

LANEFUSE_TEST(Cumsum, EveryLengthAndDtype) {
  for (const int64_t length : swept_lengths()) {
    for_each_float_type([&]<class T>(T) { check_random<T>(backend, {3, length}); });
    check_random<int32_t>(backend, {3, length}, {.exclusive = true});
    check_random<int64_t>(backend, {3, length});
  }
}

LANEFUSE_TEST(Cumsum, EveryPlacement) {
  for (const Placement placement : kPlacements) {
    for (const int64_t length : {5, 64, 771, 4096, 40'000}) {
      check_random<bf16>(backend, {4, length}, {}, placement);
      check_random<float>(backend, {4, length}, {}, {}, placement);
    }
  }
}

LANEFUSE_TEST(Cumsum, ManyRows) {
  for (const int64_t length : {264, 4096, 8192, 16384}) {
    check_random<bf16>(backend, {130, length});
    check_random<float>(backend, {130, length});
  }
  check_random<fp16>(backend, {70'000, 8});
}

LANEFUSE_TEST(Cumsum, LongRows) {
  check_random<bf16>(backend, {1, 262'144});
  check_random<float>(backend, {1 << 24});
  check_random<int64_t>(backend, {3, 300'000});
  check_random<float>(backend, {2, 2'200'001}, {.exclusive = true});  // Over 1024 tiles: three levels.
}

LANEFUSE_TEST(Cumsum, AnyDimAndDirection) {
  for (int dim = -4; dim < 4; ++dim) {
    for (const bool exclusive : {false, true}) {
      check_random<float>(backend, {3, 37, 5, 16}, {.dim = dim, .exclusive = exclusive, .reverse = dim < 0});
    }
  }
  check_random<bf16>(backend, {9000, 3}, {.dim = 0});
}

LANEFUSE_TEST(Cumsum, AccumulatesInFloat) {
  Values counts(4096);
  for (size_t i = 0; i < counts.size(); ++i)
    counts[i] = reference::rounded(static_cast<double>(i + 1), reference::kBf16);
  compare(backend, [&](Trial& trial) {
    const auto sums = trial.output<bf16>({4096});
    run_op(trial, lf::CumsumArgs{trial.input({4096}, as<bf16>(Values(4096, 1))), sums});
    trial.expect_equal(sums, counts);
  });
}

LANEFUSE_TEST(Cumsum, SpecialValuesReachOnlyLaterSums) {
  for (const size_t length : {9, 5000, 70'000}) {
    Values x(length, -0.0);
    x[2] = 0x1p-149;
    x[length / 2] = reference::kInfinity;
    x[length - 2] = -reference::kInfinity;
    compare(backend, [&](Trial& trial) {
      const auto sums = trial.output<float>({std::ssize(x)});
      run_op(trial, lf::CumsumArgs{trial.input({std::ssize(x)}, as<float>(x)), sums});
      trial.expect_equal(sums, reference::cumsum(x, length));
    });
  }
}

LANEFUSE_TEST(Cumsum, IntegersWrap) {
  compare(backend, [&](Trial& trial) {
    const auto sums = trial.output<int32_t>({3});
    run_op(trial, lf::CumsumArgs{trial.input<int32_t>({3}, {INT32_MAX, 1, 5}), sums});
    trial.expect_equal(sums, {INT32_MAX, INT32_MIN, INT32_MIN + 5});
  });
}

LANEFUSE_TEST(Cumsum, InPlace) {
  for (const int64_t length : {4, 300'000}) {
    const Values values = repeated({1, 2, 3, 4}, length);
    compare(backend, [&](Trial& trial) {
      const auto x = trial.in_place({length}, as<float>(values));
      run_op(trial, lf::CumsumArgs{.x = x, .out = x, .exclusive = true});
      trial.expect_equal(x, reference::cumsum(values, length, true));
    });
  }
}

LANEFUSE_TEST(Cumsum, SameBitsOnEveryRunAndThreadCount) {
  constexpr int64_t kLength = 1 << 24;
  std::vector<float> values(kLength);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(std::sin(i));
  compare(backend, [&](Trial& trial) {
    const auto sums = trial.output<float>({kLength});
    lf::CumsumArgs args{trial.input({kLength}, values), sums};
    args.scratch = trial.scratch(scratch_bytes(args));
    std::vector<float> first;
    for (const int threads : {1, 2, 7}) {
      trial.run([&](auto stream) {
        if constexpr (requires { stream.threads; }) stream.threads = threads;
        lf::cumsum(stream, args);
      });
      if (first.empty()) first = trial.values(sums);
      EXPECT_TRUE(trial.values(sums) == first) << threads << " threads";
    }
    // These sums stay below 2 while f32 roundings pile up, so only the start is in the contract's reach.
    trial.expect_close(sums.slice(0, 0, 1 << 16),
                       reference::cumsum(Values(values.begin(), values.begin() + (1 << 16)), 1 << 16));
  });
}

LANEFUSE_TEST(Cumsum, NoWork) {
  check_random<float>(backend, {0, 10'000});
  check_random<float>(backend, {5, 0});
}

LANEFUSE_TEST(Cumsum, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto both = untouchable<float>(trial, {2, 10'000});
    const auto scratch = trial.scratch(1024);
    const lf::CumsumArgs good{.x = both.slice(0, 0, 1), .out = both.slice(0, 1, 2), .scratch = scratch};
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.dim = 2; }, "cumsum: dim 2 is out of range for shape [1, 10000]");
    refuses([&](auto& a) { a.out = both; }, "out must have shape [1, 10000], but has [2, 10000]");
    refuses([&](auto& a) { a.out = untouchable<bf16>(trial, {1, 10'000}); },
            "out must have dtype f32, but has bf16");
    refuses([&](auto& a) { a.x = untouchable<uint8_t>(trial, {4}); }, "but has u8");
    refuses([&](auto& a) { a.scratch = {}; }, "scratch must have at least 88 bytes, but has 0");
    refuses([&](auto& a) { a.scratch = scratch.slice(0, 4, 1024); }, "16-byte aligned");
    refuses([&](auto& a) { a.out = lf::View(both.data() + 1, {1, 10'000}, both.device()); },
            "must be apart or exactly the same");
  });
}

}  // namespace
