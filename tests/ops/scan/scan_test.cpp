#include "../../shipped_ops.h"

namespace {

struct Setting {
  bool product = false;
  int dim = -1;
  bool exclusive = false;
  bool reverse = false;
  int64_t segment_length = 0;  ///< On average; 0 is no segments.
  bool in_place = false;
  Placement in{};
  Placement out{};
};

/// Every combination of the options.
std::vector<Setting> all_settings(int dim = -1) {
  std::vector<Setting> settings(16);
  for (int i = 0; i < 16; ++i)
    settings[i] = {(i & 1) != 0, dim, (i & 2) != 0, (i & 4) != 0, (i & 8) != 0 ? 100 : 0};
  if (wants_few_lengths())
    return {settings[0], settings[7], settings[9], settings[14]};  // One for each kernel.
  return settings;
}

/// Products stay normal numbers, and those of integers stay exact in float64.
template <class T>
std::vector<T> terms(int64_t count, bool product) {
  if (!product) return random_values<T>(count, 1, std::integral<T> ? 1000 : 2);
  Values values = to_doubles(random_values<float>(count, 1, 1));
  for (size_t i = 0; i < values.size(); ++i) {
    const double size = std::integral<T> ? (i % 50'021 == 2 ? 3 : 1) : std::exp(values[i] / 128);
    values[i] = i % 7 == 3 ? -size : size;
  }
  return as<T>(values);
}

/// Ids come back, and short segments lie among the long ones.
Values segment_ids(int64_t count, int64_t segment_length) {
  std::mt19937 engine(5);
  Values ids(segment_length > 0 ? count : 0);
  for (size_t i = 1; i < ids.size(); ++i) {
    const bool changes = i % 1000 < 3 || engine() % segment_length == 0;
    ids[i] = changes ? std::fmod(ids[i - 1] + 1, 3) : ids[i - 1];
  }
  return ids;
}

template <class T>
void check_random(Backend backend, const lf::Dims& shape, const Setting& setting = {}) {
  SCOPED_TRACE(lf::detail::join(shape, ' ', lf::kDTypeOf<T>, " product ", setting.product, " dim ",
                                setting.dim, " exclusive ", setting.exclusive, " reverse ", setting.reverse,
                                " segments ", setting.segment_length));
  const auto values = terms<T>(count_of(shape), setting.product);
  const int64_t length = shape[(setting.dim + shape.rank()) % shape.rank()];
  const Values ids = segment_ids(length, setting.segment_length);
  const auto body = [&](Trial& trial) {
    const auto out = setting.in_place ? trial.in_place(shape, values) : trial.output<T>(shape, setting.out);
    const lf::View<const T> x = setting.in_place ? out : trial.input(shape, values, setting.in);
    const Values exact = reference::scan(to_doubles(trial.values(x.transpose(setting.dim, -1))), length,
                                         {setting.product, setting.exclusive, setting.reverse, ids});
    const auto run = [&]<class Args>(Args args) {
      args = {x, out, setting.dim, setting.exclusive, setting.reverse};
      if (setting.segment_length > 0) {
        args.segment_ids = setting.product
                               ? lf::ConstAnyView(trial.input({length}, as<int64_t>(ids), setting.in))
                               : trial.input({length}, as<int32_t>(ids), setting.in);
      }
      run_op(trial, args);
    };
    setting.product ? run(lf::CumprodArgs{}) : run(lf::CumsumArgs{});
    trial.expect_close(out.transpose(setting.dim, -1), exact, setting.product ? length : 0);
  };
  EXPECT_NO_THROW(compare(backend, body));
}

void check_all_dtypes(Backend backend, const lf::Dims& shape, const Setting& setting) {
  for_each_float_type([&]<class T>(T) { check_random<T>(backend, shape, setting); });
  check_random<int32_t>(backend, shape, setting);
  check_random<int64_t>(backend, shape, setting);
}

LANEFUSE_TEST(Scans, EveryLengthDtypeAndOption) {
  for (const int64_t length : swept_lengths()) {
    for (const Setting& setting : all_settings()) check_all_dtypes(backend, {2, length}, setting);
  }
}

LANEFUSE_TEST(Scans, ColumnsOfEveryShapeDtypeAndOption) {
  const std::vector<lf::Dims> shapes{{1, 1, 8},    {70, 3, 4},    {3, 9, 5},    {2, 32, 2056}, {2, 129, 24},
                                     {1, 700, 72}, {2, 1030, 33}, {1, 9001, 8}, {2, 500, 3}};
  for (const lf::Dims& shape : shapes) {
    for (const Setting& setting : all_settings(1)) check_all_dtypes(backend, shape, setting);
  }
}

LANEFUSE_TEST(Scans, EveryPlacement) {
  for (const Placement placement : kPlacements) {
    for (const bool reverse : {false, true}) {
      for (const int64_t length : {5, 64, 771, 4096, 40'000}) {
        check_random<bf16>(backend, {4, length}, {.reverse = reverse, .segment_length = 50, .in = placement});
        check_random<float>(backend, {4, length}, {.reverse = reverse, .out = placement});
      }
      check_random<bf16>(backend, {600, 3, 16}, {.dim = 0, .reverse = reverse, .in = placement});
      check_random<float>(backend, {600, 3, 16},
                          {.dim = 0, .reverse = reverse, .segment_length = 50, .out = placement});
    }
  }
}

LANEFUSE_TEST(Scans, ManyRows) {
  for (const int64_t length : {264, 4096, 8192, 16384}) {
    check_random<bf16>(backend, {130, length});
    check_random<float>(backend, {130, length});
  }
  check_random<fp16>(backend, {70'000, 8});
}

#if LANEFUSE_HAS_CPU
// run_op holds them to the bits without thread fusion, which takes one row at a time.
TEST(Scans, ShortRowsSideBySideOnACpu) {
  const Backend backend = Backend::kCpu;
  for (int64_t length = 1; length <= 130; ++length) {
    for (const Setting& setting : {Setting{}, Setting{.exclusive = true, .reverse = length % 2 == 0},
                                   Setting{.reverse = true, .in_place = true}}) {
      check_random<float>(backend, {3, 13, length}, setting);
      check_random<bf16>(backend, {4100 / length + 16, length}, setting);
    }
    check_random<int32_t>(backend, {17, length}, {.product = length % 2 == 0});
  }
}
#endif

LANEFUSE_TEST(Scans, EnoughShortRowsToShareWarps) {
  for (const int64_t length : {40, 72, 256}) {
    check_random<bf16>(backend, {9001, length}, {.product = true});
    check_random<float>(backend, {9001, length / 2}, {.exclusive = true});
    check_random<bf16>(backend, {9001, length}, {.segment_length = 20});
  }
}

LANEFUSE_TEST(Scans, ColumnsInHalfLines) {
  for (const int64_t height : {257, 512, 1024}) {
    check_random<bf16>(backend, {2, height, 72}, {.dim = 1});
    check_random<float>(backend, {2, height, 37}, {.dim = 1});
  }
}

LANEFUSE_TEST(Scans, LongRowsAndColumns) {
  check_random<bf16>(backend, {1, 262'144}, {.product = true});
  check_random<float>(backend, {affordable(1 << 24)});
  check_random<int64_t>(backend, {3, affordable(300'000)}, {.reverse = true});
  check_random<float>(backend, {2, affordable(2'200'001)},
                      {.exclusive = true});  // Over 1024 tiles: three levels.
  check_random<float>(backend, {affordable(1'000'001)}, {.reverse = true, .segment_length = 100'000});
  check_random<float>(backend, {affordable(300'001), 8}, {.dim = 0});
}

LANEFUSE_TEST(Scans, AnyDim) {
  for (int dim = -4; dim < 4; ++dim) {
    for (const Setting& setting : all_settings(dim)) check_random<float>(backend, {3, 37, 5, 16}, setting);
  }
  for (int dim = 0; dim < 8; ++dim)
    check_random<bf16>(backend, {2, 3, 1, 2, 2, 3, 2, 8}, {.dim = dim, .in = {.row_padding = 8}});
}

LANEFUSE_TEST(Scans, BitsDependOnNeitherDimNorDirectionNorThreads) {
  const lf::Dims shape{20'000, 24};
  const auto values = random_values<float>(shape[0] * shape[1]);
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input(shape, values);
    const auto flipped_rows = trial.output<float>({shape[1], shape[0]});
    run_op(trial, lf::CumsumArgs{x.flip(0).transpose(0, 1), flipped_rows});
    const Values expected = to_doubles(trial.values(flipped_rows.transpose(0, 1).flip(0)));
    for (const int threads : {1, 2, 7}) {
      const auto columns = trial.output<float>(shape);
      lf::CumsumArgs args{.x = x, .out = columns, .dim = 0, .reverse = true};
      args.scratch = trial.scratch(scratch_bytes(args));
      trial.run([&](auto stream) {
        if constexpr (requires { stream.threads; }) stream.threads = threads;
        lf::cumsum(stream, args);
      });
      trial.expect_equal(columns, expected);
    }
    const auto rows = trial.output<float>({shape[1], shape[0]});
    run_op(trial, lf::CumsumArgs{.x = trial.input(rows.shape(), trial.values(x.transpose(0, 1))),
                                 .out = rows,
                                 .reverse = true});
    trial.expect_equal(rows.transpose(0, 1), expected);
  });
}

LANEFUSE_TEST(Scans, ASegmentOfNegativeZerosStaysNegative) {
  constexpr int64_t kLength = 300'000;
  std::vector<int32_t> ids(kLength, 1);
  ids[0] = 0;
  for (const int64_t width : {1, 4}) {
    compare(backend, [&](Trial& trial) {
      const auto out = trial.output<float>({kLength, width});
      run_op(trial, lf::CumsumArgs{.x = trial.input(out.shape(), std::vector<float>(kLength * width, -0.0F)),
                                   .out = out,
                                   .dim = 0,
                                   .segment_ids = trial.input({kLength}, ids)});
      EXPECT_TRUE(std::ranges::all_of(trial.values(out.slice(0, 1, kLength)),
                                      [](float sum) { return sum == 0 && std::signbit(sum); }));
    });
  }
}

LANEFUSE_TEST(Scans, NothingLeaksIntoTheNextSegment) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({6}, as<float>({reference::kNan, 2, reference::kInfinity, -0.0, 5, 6}));
    const auto ids = trial.input<int64_t>({6}, {7, 7, 7 + (int64_t{1} << 32), 7, 7, 7});
    const auto out = trial.output<float>({6});
    run_op(trial, lf::CumsumArgs{.x = x, .out = out, .segment_ids = ids});
    trial.expect_equal(out, {reference::kNan, reference::kNan, reference::kInfinity, 0, 5, 11});
    run_op(trial,
           lf::CumprodArgs{.x = x, .out = out, .exclusive = true, .reverse = true, .segment_ids = ids});
    trial.expect_equal(out, {2, 1, 1, 30, 6, 1});
  });
}

LANEFUSE_TEST(Scans, AccumulatesInFloat) {
  Values counts(4096);
  for (size_t i = 0; i < counts.size(); ++i)
    counts[i] = reference::rounded(static_cast<double>(i + 1), reference::kBf16);
  compare(backend, [&](Trial& trial) {
    const auto sums = trial.output<bf16>({4096});
    run_op(trial, lf::CumsumArgs{trial.input({4096}, as<bf16>(Values(4096, 1))), sums});
    trial.expect_equal(sums, counts);
  });
}

LANEFUSE_TEST(Scans, SpecialValuesReachOnlyLaterSums) {
  for (const size_t length : {9, 5000, 70'000}) {
    Values x(length, -0.0);
    x[2] = 0x1p-149;
    x[length / 2] = reference::kInfinity;
    x[length - 2] = -reference::kInfinity;
    compare(backend, [&](Trial& trial) {
      const auto sums = trial.output<float>({std::ssize(x)});
      run_op(trial, lf::CumsumArgs{trial.input({std::ssize(x)}, as<float>(x)), sums});
      trial.expect_equal(sums, reference::scan(x, length));
    });
  }
}

LANEFUSE_TEST(Scans, InPlace) {
  for (const int64_t length : {4, 300'000}) {
    const Values values = repeated({1, 2, 3, 4}, length);
    compare(backend, [&](Trial& trial) {
      const auto x = trial.in_place({length}, as<float>(values));
      run_op(trial, lf::CumsumArgs{.x = x, .out = x, .exclusive = true});
      trial.expect_equal(x, reference::scan(values, length, {.exclusive = true}));
    });
  }
  for (const int dim : {0, 1}) {
    for (Setting setting : all_settings(dim)) {
      setting.in_place = true;
      check_random<float>(backend, dim == 0 ? lf::Dims{20'000, 8} : lf::Dims{2, 70'000}, setting);
    }
  }
}

LANEFUSE_TEST(Scans, SameBitsOnEveryRunAndThreadCount) {
  const int64_t length = affordable(1 << 24);
  std::vector<float> values(length);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(std::sin(i));
  compare(backend, [&](Trial& trial) {
    const auto sums = trial.output<float>({length});
    lf::CumsumArgs args{trial.input({length}, values), sums};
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
                       reference::scan(Values(values.begin(), values.begin() + (1 << 16)), 1 << 16));
  });
}

LANEFUSE_TEST(Scans, NoWork) {
  for (const int dim : {0, 1}) {
    for (const Setting& setting : all_settings(dim)) {
      for (const lf::Dims& shape : std::vector<lf::Dims>{{0, 10'000}, {500, 0}})
        check_random<float>(backend, shape, setting);
    }
  }
}

LANEFUSE_TEST(Scans, RefusesBadInputBeforeWriting) {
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
    refuses([&](auto& a) { a.scratch = {}; }, "scratch must have at least 168 bytes, but has 0");
    refuses([&](auto& a) { a.scratch = scratch.slice(0, 4, 1024); }, "16-byte aligned");
    refuses([&](auto& a) { a.out = lf::View(both.data() + 1, {1, 10'000}, both.device()); },
            "must be apart or exactly the same");
    refuses([&](auto& a) { a.segment_ids = untouchable<int32_t>(trial, {3}); },
            "segment_ids must have shape [10000], but has [3]");
    refuses([&](auto& a) { a.segment_ids = untouchable<float>(trial, {10'000}); },
            "segment_ids must have dtype i32 or i64, but has f32");
    refuses([&](auto& a) { a.segment_ids = untouchable<int32_t>(trial, {10'000}); },
            "scratch must have at least 40248 bytes");
    expect_op_refusal(
        trial, lf::CumprodArgs{good.x, good.out}, [](auto& a) { a.dim = -3; },
        "cumprod: dim -3 is out of range for shape [1, 10000]");
  });
}

}  // namespace
