#include "../../shipped_ops.h"

namespace {

using reference::kInfinity;
using reference::kNan;

struct Filters {
  float temperature = 1;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

/// By sorting, as the definition has it.
Values exact_probabilities(Values logits, const Filters& filters) {
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t id) { return std::pair(-logits[id], id); });
  for (double& logit : logits) logit /= filters.temperature;
  for (size_t place = filters.top_k; filters.top_k > 0 && place < order.size(); ++place)
    logits[order[place]] = -kInfinity;
  const Values after_k = reference::softmax(logits, logits.size());
  double ahead = 0;
  for (const size_t id : order) {
    if ((ahead > 0 && ahead >= filters.top_p) || after_k[id] < filters.min_p * after_k[order[0]])
      logits[id] = -kInfinity;
    ahead += after_k[id];
  }
  return reference::softmax(logits, logits.size());
}

template <class T>
lf::SampleArgs many_draws(Trial& trial, const Values& logits, int64_t draws, const Filters& filters) {
  std::vector<int64_t> offsets(draws);
  std::iota(offsets.begin(), offsets.end(), 0);
  return {trial.input({std::ssize(logits)}, as<T>(logits)).broadcast_to({draws, std::ssize(logits)}),
          trial.input<int64_t>({1}, {0x123456789abc}).broadcast_to({draws}),
          trial.input({draws}, offsets),
          trial.output<int64_t>({draws}),
          filters.temperature,
          filters.top_k,
          filters.top_p,
          filters.min_p};
}

/// No token of probability 0 comes up. The others are cut into runs of about a tenth, and each run's count
/// is within 4.5 standard deviations.
template <class T = float>
void expect_distribution(Backend backend, const Values& logits, const Filters& filters, int64_t draws) {
  SCOPED_TRACE(lf::detail::join(logits.size(), " tokens, top_k ", filters.top_k, ", top_p ", filters.top_p,
                                ", min_p ", filters.min_p));
  if (wants_few_lengths()) draws = 1 + draws / 400;
  const Values exact = exact_probabilities(logits, filters);
  compare(backend, [&](Trial& trial) {
    const lf::SampleArgs args = many_draws<T>(trial, logits, draws, filters);
    run_op(trial, args);
    Values counts(logits.size());
    for (const int64_t id : trial.values(args.ids.as<int64_t>())) {
      ASSERT_GT(exact.at(id), 0) << "token " << id;
      ++counts[id];
    }
    double count = 0;
    double expected = 0;
    for (size_t id = 0; id < exact.size(); ++id) {
      count += counts[id];
      expected += exact[id] * static_cast<double>(draws);
      if (expected < static_cast<double>(draws) / 10) continue;
      EXPECT_NEAR(count, expected, 4.5 * std::sqrt(expected)) << "up to token " << id;
      count = expected = 0;
    }
  });
}

const std::vector<Filters> kFilters{
    {}, {0.5F}, {2, 5}, {1, 0, 0.6F}, {1, 0, 1, 0.3F}, {1.5F, 12, 0.7F, 0.05F}, {1, 0, 0}};

LANEFUSE_TEST(Sample, FollowsTheFilteredDistribution) {
  for_each_float_type([&]<class T>(T) {
    for (const Filters& filters : kFilters)
      expect_distribution<T>(backend, to_doubles(random_values<T>(37, 1, 3)), filters,
                             std::same_as<T, float> ? 20'000 : 500);
  });
}

LANEFUSE_TEST(Sample, InVocabulariesOfAnySize) {
  for (const int64_t size : {1, 4096, 50'257, 151'936, 600'000}) {
    if (wants_few_lengths() && size > 100'000) continue;
    const Values logits = to_doubles(random_values<bf16>(size, 2, 8));
    for (const Filters& filters : {Filters{1, 0, 0.05F}, Filters{0.7F, 40, 0.9F, 0.01F}})
      expect_distribution<bf16>(backend, logits, filters, size < 10'000 ? 200 : 3);
  }
}

LANEFUSE_TEST(Sample, ATieAtTheCutGoesToTheLowerId) {
  const Values logits = to_doubles(as<float>({std::log(0.2), std::log(0.4), std::log(0.2), std::log(0.2)}));
  for (const Filters& filters : {Filters{1, 2}, Filters{1, 0, 0.5F}}) {
    ASSERT_THAT(exact_probabilities(logits, filters),
                testing::Pointwise(testing::DoubleNear(1e-6), Values{1.0 / 3, 2.0 / 3, 0, 0}));
    expect_distribution(backend, logits, filters, 20'000);
  }
}

LANEFUSE_TEST(Sample, AtTheEndsOfEveryRange) {
  const auto expect = [&](const Values& logits, const Filters& filters, double id) {
    compare(backend, [&](Trial& trial) {
      const lf::SampleArgs args = many_draws<float>(trial, logits, 50, filters);
      run_op(trial, args);
      trial.expect_equal(args.ids.as<int64_t>(), Values(50, id));
    });
  };
  expect({1, 3, 3, 2}, {0}, 1);
  expect({1, 3, 2.9, 2}, {1e-45F}, 1);
  expect({1, 3, 3.0001, 2}, {3e38F, 1}, 2);
  expect({-kInfinity, -3e38, -kInfinity}, {1, 2}, 1);
  expect({3e38, kInfinity, -3e38}, {}, 1);
  expect({1, 2, 2}, {1, 1000, 0, 1}, 1);
  for (const float temperature : {0.0F, 1.0F}) {
    expect({1, kNan, 2}, {temperature}, -1);
    expect({-kInfinity, -kInfinity}, {temperature}, -1);
  }
}

LANEFUSE_TEST(Sample, ARowsOwnOptionsGiveWhatTheyWouldAlone) {
  const Values logits = to_doubles(random_values<float>(500, 3, 3));
  compare(backend, [&](Trial& trial) {
    const auto rows = std::ssize(kFilters);
    const auto of_each = [&]<class T>(T Filters::* member) {
      std::vector<T> values(rows);
      std::ranges::transform(kFilters, values.begin(), member);
      return trial.input({rows}, values);
    };
    lf::SampleArgs together = many_draws<float>(trial, logits, rows, {});
    together.temperatures = of_each(&Filters::temperature);
    together.top_ks = of_each(&Filters::top_k);
    together.top_ps = of_each(&Filters::top_p);
    together.min_ps = of_each(&Filters::min_p);
    run_op(trial, together);
    Values alone;
    for (const Filters& filters : kFilters) {
      const lf::SampleArgs args = many_draws<float>(trial, logits, std::ssize(alone) + 1, filters);
      run_op(trial, args);
      alone.push_back(static_cast<double>(trial.values(args.ids.as<int64_t>()).back()));
    }
    trial.expect_equal(together.ids.as<int64_t>(), alone);
  });
}

LANEFUSE_TEST(Sample, AnOptionOutOfRangeIsNoPlausibleToken) {
  run_alone(backend, [&](Trial& trial) {
    const lf::SampleArgs good = many_draws<float>(trial, {0}, 2, {});
    const auto expect = [&](lf::ConstAnyView lf::SampleArgs::* member, const lf::ConstAnyView& values,
                            const std::string& text) {
      lf::SampleArgs args = good;
      args.*member = values;
      if (backend == Backend::kCpu) return expect_refusal([&] { run_op(trial, args); }, text);
      run_op(trial, args);
      trial.expect_equal(args.ids.as<int64_t>(), {0, -1});
    };
    const auto floats = [&](double second) { return trial.input({2}, as<float>({1, second})); };
    expect(&lf::SampleArgs::temperatures, floats(-1),
           "sample: temperatures[1] must be finite and 0 or more, but is -1");
    expect(&lf::SampleArgs::temperatures, floats(kInfinity), "but is inf");
    expect(&lf::SampleArgs::top_ks, trial.input<int64_t>({2}, {1, -1}),
           "top_ks[1] must be finite and 0 or more, but is -1");
    expect(&lf::SampleArgs::top_ps, floats(1.5), "top_ps[1] must be from 0 to 1, but is 1.5");
    expect(&lf::SampleArgs::min_ps, floats(kNan), "min_ps[1] must be from 0 to 1, but is nan");
    expect_op_refusal(
        trial, good, [](auto& args) { args.top_p = NAN; }, "top_p must be from 0 to 1, but is nan");
    expect_op_refusal(
        trial, good, [](auto& args) { args.temperature = INFINITY; },
        "temperature must be finite, but is inf");
  });
}

}  // namespace
