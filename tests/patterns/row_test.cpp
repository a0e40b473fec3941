#include "../support.h"
#include "kernels.h"

namespace {

/// The documented order, written down directly.
float tree_sum(const float* values, int64_t count) {
  if (count == 1) return *values;
  const auto half = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)) / 2);
  return tree_sum(values, half) + tree_sum(values + half, count - half);
}

LANEFUSE_TEST(Row, KeptValuesOutliveAStoreInPlace) {
  auto lengths = swept_lengths();
  lengths.push_back(affordable(200'001));
  for (const int64_t length : lengths) {
    auto values = random_values<float>(3 * length);
    values[length / 2] = values[length - 1] = 9;  // A tie for the maximum.
    Values centred;
    Values stats;
    for (const float* row = values.data(); row != values.data() + values.size(); row += length) {
      const float* const best = std::max_element(row, row + length);
      for (int64_t i = 0; i < length; ++i) centred.push_back(row[i] - *best);
      stats.insert(
          stats.end(),
          {tree_sum(row, length), *std::min_element(row, row + length), static_cast<double>(best - row),
           static_cast<double>(std::count_if(row, row + length, [](float v) { return v > 0; }))});
    }
    compare(backend, [&](Trial& trial) {
      const auto x = trial.in_place({3, length}, values);
      const auto out = trial.output<float>({3, 4}, {.row_padding = 1});
      trial.run([&]<class S>(S stream, TF fusion) { Rows<S>::statistics(stream, fusion, x, x, out); });
      trial.expect_equal(x, centred);
      trial.expect_equal(out, stats);
    });
  }
}

LANEFUSE_TEST(Row, MaximumPropagatesNan) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({5}, as<float>({1, 7, reference::kNan, 9, reference::kNan}));
    const auto centred = trial.output<float>({5});
    const auto stats = trial.output<float>({3});
    trial.run([&]<class S>(S stream, TF fusion) { Rows<S>::statistics(stream, fusion, x, centred, stats); });
    trial.expect_equal(stats, {reference::kNan, reference::kNan, 2});
  });
}

LANEFUSE_TEST(Row, AnExtremeOfZeroIsPositive) {
  for (const Values& zeros : {Values{-0.0, 0.0}, Values{0.0, -0.0}, Values{-0.0}}) {
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({40}, as<float>(repeated(zeros, 40)));
      const auto stats = trial.output<float>({2});
      const auto largest = trial.output<float>({1});
      const auto centred = trial.output<float>({40});
      trial.run(
          [&]<class S>(S stream, TF fusion) { Rows<S>::statistics(stream, fusion, x, centred, stats); });
      trial.run([&]<class S>(S stream) { Rows<S>::reduce_repeatedly(stream, 1, x, largest); });
      EXPECT_EQ(std::bit_cast<uint32_t>(trial.values(stats)[1]), 0U);
      EXPECT_EQ(std::bit_cast<uint32_t>(trial.values(largest)[0]), 0U);
    });
  }
}

LANEFUSE_TEST(Row, ReductionsInALoop) {
  const auto run = [&](Trial& trial, int64_t length, int times) {
    const auto x = trial.input({4, length}, as<float>(repeated({0, 1}, 4 * length)));
    const auto total = trial.output<float>({4, 1});
    trial.run([&]<class S>(S stream) { Rows<S>::reduce_repeatedly(stream, times, x, total); });
    trial.expect_equal(total, Values(4, times));
  };
  for (const int64_t length : {4096, 40'000})
    compare(backend, [&](Trial& trial) { run(trial, length, wants_few_lengths() ? 10 : 1000); });
}

void check_order(Backend backend, int64_t rows, int64_t length) {
  std::mt19937 engine(1);
  std::vector<Affine> maps;
  Values states;
  Values last_states;
  for (int row = 0; row < rows; ++row) {
    uint32_t state = 0;
    for (int64_t i = 0; i < length; ++i) {
      const Affine map =
          maps.emplace_back(Affine{static_cast<uint32_t>(engine()) | 1, static_cast<uint32_t>(engine())});
      states.push_back(state = map.scale * state + map.shift);
    }
    last_states.push_back(state);
  }
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input({rows, length}, maps);
    const auto last = trial.output<uint32_t>({rows, 1});
    const auto all = trial.output<uint32_t>({rows, length});
    const auto scratch = trial.scratch(lf::scan_scratch_bytes<Affine>(x.extent()));
    trial.run([&]<class S>(S stream, TF fusion) {
      Rows<S>::compose(stream, fusion, x, last);
      Rows<S>::recur(stream, fusion, scratch, x, all);
    });
    trial.expect_equal(last, last_states);
    trial.expect_equal(all, states);
  });
}

LANEFUSE_TEST(Row, OrderIsKeptForOperationsThatDoNotCommute) {
  for (const int64_t length : swept_lengths()) check_order(backend, 2, length);
  check_order(backend, 2, 300'000);
}

LANEFUSE_TEST(Row, OrderIsKeptWhereRowsShareWarps) {
  for (const int64_t length : {4, 20, 36, 72, 128}) check_order(backend, 9001, length);
}

LANEFUSE_TEST(Scan, OperationsFuseBeforeAndAfter) {
  for (const int64_t length : {9, 4096, 100'000}) {
    const auto values = random_values<bf16>(length);
    Values exact = to_doubles(values);
    double highest = -reference::kInfinity;
    for (double& value : exact) value = (highest = std::max(highest, 2 * value)) + 1;
    compare(backend, [&](Trial& trial) {
      const auto x = trial.input({length}, values);
      const auto out = trial.output<float>({length});
      const auto scratch = trial.scratch(lf::scan_scratch_bytes<float>(x.extent()));
      trial.run([&]<class S>(S stream, TF fusion) { Rows<S>::running_max(stream, fusion, scratch, x, out); });
      trial.expect_close(out, exact);
    });
  }
}

LANEFUSE_TEST(Row, TopKOfTheBestRuns) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input<float>({7}, {5, 4, 6, 0, 1, 2, 3});
    const auto expect = [&](lf::BestRuns runs, const Values& expected) {
      const auto columns = trial.in_place<int32_t>({4}, {-1, -1, -1, -1});
      trial.run([&]<class S>(S stream) { Rows<S>::best_columns(stream, x, runs, columns); });
      trial.expect_equal(columns, expected);
    };
    // The last column is in no run, and fewer than four may be in play.
    expect({3, 1}, {2, 6, 3, -1});
    expect({3, 1, true}, {0, 1, 6, -1});
    expect({3, -1}, {6, -1, -1, -1});
    expect({99, 2, true}, {2, 0, -1, -1});
    expect({0, 99}, {2, 0, 1, 6});
  });
}

LANEFUSE_TEST(Partition, IsStableAndSkipsKeysOutsideTheGroups) {
  compare(backend, [&](Trial& trial) {
    const auto keys = trial.input<int64_t>({7}, {2, 0, int64_t{1} << 32, 2, -1, 3, 0});
    const auto destinations = trial.output<int32_t>({7});
    const auto groups = trial.output<lf::Group>({3});
    trial.run([&]<class S>(S stream) {
      Rows<S>::partition(stream, {}, keys, destinations, groups);
      expect_refusal([&] { Rows<S>::partition(stream, {}, keys, destinations.slice(0, 0, 6), groups); },
                     "destinations must have");
      expect_refusal([&] { Rows<S>::partition(stream, {}, keys, destinations, groups.slice(0, 0, 0)); },
                     "1 to 1024 entries");
    });
    trial.expect_equal(destinations, {2, 0, -1, 3, -1, -1, 1});
    EXPECT_THAT(trial.values(groups), testing::ElementsAre(testing::FieldsAre(0, 2), testing::FieldsAre(2, 0),
                                                           testing::FieldsAre(2, 2)));
  });
}

}  // namespace
