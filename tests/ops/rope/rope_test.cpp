#include "../../shipped_ops.h"

namespace {

using reference::kNan;

Values exact_table(int64_t length, int64_t rotary_dim, double base = 10000) {
  Values table(length * rotary_dim);
  for (int64_t i = 0; i < std::ssize(table); ++i) {
    const int64_t half = rotary_dim / 2;
    const int64_t position = i / rotary_dim;
    const double angle = static_cast<double>(position) *
                         std::pow(base, -static_cast<double>(i % half) / static_cast<double>(half));
    table[i] = i % rotary_dim < half ? std::cos(angle) : std::sin(angle);
  }
  return table;
}

lf::View<float> table_of(Trial& trial, int64_t length, int64_t rotary_dim) {
  const auto table = trial.output<float>({length, rotary_dim});
  run_op(trial, lf::RopeTableArgs{{}, table});
  return table;
}

LANEFUSE_TEST(RopeTable, IsRightAtAMillionPositions) {
  const Values exact = exact_table(1 << 20, 6, 500'000);
  compare(backend, [&](Trial& trial) {
    const auto table = trial.output<float>({1 << 20, 6});
    run_op(trial, lf::RopeTableArgs{{}, table, 500'000});
    const auto got = trial.values(table);
    for (size_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got[i], exact[i], 0x1p-22) << "at position " << i / 6;
  });
}

LANEFUSE_TEST(RopeTable, TakesFrequenciesAndAScale) {
  compare(backend, [&](Trial& trial) {
    const auto table = trial.output<float>({2, 4});
    const lf::RopeTableArgs args{trial.input({2}, as<float>({0.5, -3})), table, 10000, 1.5F};
    run_op(trial, args);
    trial.expect_close(table, {1.5, 1.5, 0, 0, 1.5 * std::cos(0.5), 1.5 * std::cos(3), 1.5 * std::sin(0.5),
                               1.5 * std::sin(-3)});
    expect_op_refusal(
        trial, args, [](auto& spoiled) { spoiled.base = 0; },
        "rope_table: base must be positive and finite, but is 0");
    expect_op_refusal(
        trial, args, [&](auto& spoiled) { spoiled.table = table.slice(1, 0, 2); },
        "table must have shape [2, 4], but has [2, 2]");
  });
}

LANEFUSE_TEST(Rope, RoundsOnceInHalfPrecision) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.in_place({1, 1, 4}, as<bf16>({1, 0, 1, 0}));
    run_op(trial, lf::RopeArgs{x, trial.input<int64_t>({1}, {4095}), table_of(trial, 4096, 4), x, true});
    trial.expect_equal(x, to_doubles(as<bf16>({-0.065976, -0.997821, -0.994033, -0.109078})));
  });
}

const Values kPositions{0, 99, 7, 7, 31, 64};

Values exact_rope(Values x, int64_t size, int64_t rotary_dim, bool interleaved, const Values& weight) {
  if (!weight.empty()) x = reference::rms_norm(x, weight);
  const Values table = exact_table(100, rotary_dim);
  for (int64_t head = 0; head < std::ssize(x); head += size) {
    const double* const angles =
        &table[static_cast<int64_t>(kPositions[head * kPositions.size() / x.size()]) * rotary_dim];
    for (int64_t i = 0; i < rotary_dim / 2; ++i) {
      double& first = x[head + (interleaved ? 2 * i : i)];
      double& second = x[head + (interleaved ? 2 * i + 1 : i + rotary_dim / 2)];
      const double sine = angles[rotary_dim / 2 + i];
      std::tie(first, second) =
          std::pair(first * angles[i] - second * sine, second * angles[i] + first * sine);
    }
  }
  return x;
}

template <class T, class Weight>
void check_rope(Backend backend, int64_t size, int64_t rotary_dim, bool interleaved, bool normalizes,
                Placement placement = {}) {
  SCOPED_TRACE(
      lf::detail::join(size, ' ', rotary_dim, ' ', interleaved, ' ', normalizes, ' ', lf::kDTypeOf<T>));
  const lf::Dims shape{2, 3, 5, size};
  const auto values = random_values<T>(count_of(shape));
  const auto weight = random_values<Weight>(normalizes ? size : 0, 2);
  compare(backend, [&](Trial& trial) {
    const auto x = trial.in_place(shape, values, placement);
    const auto out = normalizes ? x : trial.output<T>(shape);
    lf::RopeArgs args{x, trial.input({2, 3}, as<int32_t>(kPositions)), table_of(trial, 100, rotary_dim), out,
                      interleaved};
    if (normalizes) args.norm_weight = trial.input({size}, weight);
    run_op(trial, args);
    trial.expect_close(out,
                       exact_rope(to_doubles(values), size, rotary_dim, interleaved, to_doubles(weight)));
  });
}

LANEFUSE_TEST(Rope, MatchesFloat64) {
  for (const auto& sizes :
       {std::array<int64_t, 2>{2, 2}, {64, 64}, {128, 128}, {80, 20}, {256, 64}, {33, 18}, {1536, 1536}}) {
    const int64_t size = sizes[0];
    const int64_t rotary_dim = sizes[1];
    for (const bool interleaved : {false, true}) {
      for_each_float_type([&]<class T>(T) {
        check_rope<T, T>(backend, size, rotary_dim, interleaved, false);
        check_rope<T, T>(backend, size, rotary_dim, interleaved, true);
      });
      check_rope<bf16, float>(backend, size, rotary_dim, interleaved, true, {.row_padding = 3});
    }
  }
}

/// 4 heads of q and 2 each of k and v, for six tokens, and caches of 3 pages of 4.
template <class T>
lf::RopeAndCacheArgs packed_call(Trial& trial, int64_t size, const Values& positions, const Values& slots) {
  const lf::Dims cache{3, 4, 2, size};
  const std::vector<T> sevens(count_of(cache), static_cast<T>(7.0F));
  return {trial.input({6, 8 * size}, random_values<T>(48 * size)),
          trial.input({6}, as<int64_t>(positions)),
          table_of(trial, 100, size),
          trial.input({6}, as<int32_t>(slots)),
          trial.in_place(cache, sevens),
          trial.in_place(cache, sevens),
          trial.output<T>({6, 4, size})};
}

LANEFUSE_TEST(RopeAndCache, HasTheBitsOfRope) {
  const Values slots{11, 0, -1, 5, 4, 2};
  for_each_float_type([&]<class T>(T) {
    for (const int64_t size : {6, 128}) {
      for (const int weights : {0, 1, 2}) {
        compare(backend, [&](Trial& trial) {
          lf::RopeAndCacheArgs args = packed_call<T>(trial, size, kPositions, slots);
          args.interleaved = weights == 1;
          if (weights > 0) args.q_norm_weight = trial.input({size}, random_values<T>(size, 2));
          if (weights > 1) args.k_norm_weight = trial.input({size}, random_values<T>(size, 3));
          run_op(trial, args);
          const auto heads = args.qkv.as<T>().reshape({6, 8, size});
          const auto turned = [&](int64_t first, int64_t count, const lf::ConstAnyView& weight) {
            const auto out = trial.output<T>({6, count, size});
            run_op(trial, lf::RopeArgs{heads.slice(1, first, first + count), args.positions, args.table, out,
                                       args.interleaved, weight});
            return to_doubles(trial.values(out));
          };
          const auto cached = [&](const Values& rows) {
            Values cache(24 * size, 7);
            for (int64_t token = 0; token < 6; ++token) {
              if (slots[token] >= 0)
                std::copy_n(&rows[token * 2 * size], 2 * size,
                            &cache[static_cast<int64_t>(slots[token]) * 2 * size]);
            }
            return cache;
          };
          trial.expect_equal(args.q.as<T>(), turned(0, 4, args.q_norm_weight));
          trial.expect_equal(args.k_cache.as<T>(), cached(turned(4, 2, args.k_norm_weight)));
          trial.expect_equal(args.v_cache.as<T>(), cached(to_doubles(trial.values(heads.slice(1, 6, 8)))));
        });
      }
    }
  });
}

LANEFUSE_TEST(Rope, AnIndexOutOfRangeIsNoPlausibleHead) {
  run_alone(backend, [&](Trial& trial) {
    const auto late = packed_call<float>(trial, 8, {0, 100, -1, 0, 0, 0}, {0, 1, 2, 3, 4, 5});
    const auto lost = packed_call<float>(trial, 8, kPositions, {0, 12, -2, 3, 4, 5});
    const auto out = trial.output<float>({6, 8, 8});
    const lf::RopeArgs plain{late.qkv.as<float>().reshape({6, 8, 8}), late.positions, late.table, out};
    if (backend == Backend::kCpu) {
      expect_refusal([&] { run_op(trial, plain); }, "rope: positions[1] must be from 0 to 99, but is 100");
      expect_refusal([&] { run_op(trial, late); },
                     "rope_and_cache: positions[1] must be from 0 to 99, but is 100");
      return expect_refusal([&] { run_op(trial, lost); }, "slots[1] must be -1 or from 0 to 11, but is 12");
    }
    run_op(trial, plain);
    run_op(trial, late);
    run_op(trial, lost);
    trial.expect_equal(out.slice(0, 1, 3), Values(128, kNan));
    for (const auto& args : {late, lost})
      trial.expect_equal(args.q.as<float>().slice(0, 1, 3), Values(64, kNan));
    trial.expect_equal(late.k_cache.as<float>().reshape({12, 16}).slice(0, 1, 3), Values(32, kNan));
  });
}

LANEFUSE_TEST(Rope, RefusesWhatDoesNotFit) {
  run_alone(backend, [&](Trial& trial) {
    const auto good = packed_call<float>(trial, 8, kPositions, {0, 1, 2, 3, 4, 5});
    expect_op_refusal(
        trial, good, [&](auto& args) { args.table = untouchable<float>(trial, {100, 10}); },
        "table's rotary_dim must be from 2 to the head's 8 columns, but it has shape [100, 10]");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.qkv = untouchable<float>(trial, {6, 60}); },
        "qkv's rows must hold whole heads");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.q = untouchable<float>(trial, {6, 5, 8}); },
        "q must have shape [6, 4, 8]");
    expect_op_refusal(trial, good, [](auto& args) { args.v_cache = args.k_cache; }, "overlap");
  });
}

}  // namespace
