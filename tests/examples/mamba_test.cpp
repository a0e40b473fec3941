#include "../../examples/mamba/mamba.h"
#include "../support.h"

namespace {

struct Steps {
  Values sequences;
  Values places;

  explicit Steps(const std::vector<int64_t>& lengths) {
    for (size_t sequence = 0; sequence < lengths.size(); ++sequence) {
      for (int64_t place = 0; place < lengths[sequence]; ++place) {
        sequences.push_back(static_cast<double>(sequence));
        places.push_back(static_cast<double>(place));
      }
    }
  }

  [[nodiscard]] int64_t count() const { return std::ssize(places); }
  mamba::Packing in(Trial& trial) const {
    return {trial.input({1, count()}, as<int32_t>(sequences)),
            trial.input({1, count()}, as<int32_t>(places))};
  }
};

const std::vector<std::vector<int64_t>> kPackings{{1}, {2, 1, 5}, {700, 3, 321}, {4000, 97}, {33'000, 7000}};
constexpr int64_t kChannels = 3;

LANEFUSE_TEST(Mamba, ConvolutionStaysInItsSequence) {
  for (const auto& lengths : kPackings) {
    const Steps steps(lengths);
    const auto x = random_values<bf16>(kChannels * steps.count(), 1);
    const auto weight = random_values<float>(kChannels * 4, 2);
    const auto bias = random_values<float>(kChannels, 3);
    Values exact(x.size());
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      const int64_t channel = i / steps.count();
      double sum = bias[channel];
      for (int back = 0; back < 4 && back <= steps.places[i % steps.count()]; ++back)
        sum += double{weight[4 * channel + 3 - back]} * static_cast<float>(x[i - back]);
      exact[i] = reference::silu(sum);
    }
    compare(backend, [&](Trial& trial) {
      const mamba::Convolution args{trial.input({kChannels, steps.count()}, x),
                                    trial.input({kChannels, 4}, weight), trial.input({kChannels, 1}, bias),
                                    steps.in(trial), trial.output<bf16>({kChannels, steps.count()})};
      trial.run([&](auto stream) { mamba::causal_conv1d(stream, args); });
      trial.expect_close(args.y, exact);
    });
  }
}

struct ScanInputs {
  Values u, delta, a, b, c, d, initial;
};

void expect_scan(Backend backend, const Steps& steps, const ScanInputs& in, const Values& y,
                 const Values& last) {
  const int64_t channels = std::ssize(in.d);
  const int64_t states = std::ssize(in.a) / channels;
  const lf::Dims all_states{channels, std::ssize(in.initial) / channels};
  compare(backend, [&](Trial& trial) {
    const auto in_time = [&](const Values& values) {
      return trial.input({std::ssize(values) / steps.count(), steps.count()}, as<bf16>(values));
    };
    const mamba::SelectiveScan args{in_time(in.u),
                                    in_time(in.delta),
                                    trial.input({channels, states}, as<float>(in.a)),
                                    in_time(in.b),
                                    in_time(in.c),
                                    trial.input({channels, 1}, as<float>(in.d)),
                                    trial.input(all_states, as<float>(in.initial)),
                                    steps.in(trial),
                                    trial.output<bf16>({channels, steps.count()}),
                                    trial.output<float>(all_states)};
    trial.run([&](auto stream) { mamba::selective_scan(stream, args); });
    trial.expect_close(args.y, y);
    trial.expect_close(args.last, last);
  });
}

LANEFUSE_TEST(Mamba, ASequenceStartsMidChunk) {
  const Values ones(6, 1);
  expect_scan(backend, Steps({3, 3}), {ones, ones, {-std::log(2.0)}, ones, ones, {0}, {0, 8}},
              {1, 1.5, 1.75, 5, 3.5, 2.75}, {1.75, 2.75});
  expect_scan(backend, Steps({3, 3}), {ones, ones, {-std::log(2.0)}, ones, ones, {0}, {reference::kNan, 8}},
              {reference::kNan, reference::kNan, reference::kNan, 5, 3.5, 2.75}, {reference::kNan, 2.75});
}

LANEFUSE_TEST(Mamba, ScanMatchesFloat64) {
  constexpr int64_t kStates = 4;
  for (const auto& lengths : kPackings) {
    const Steps steps(lengths);
    const int64_t time = steps.count();
    const auto drawn = [](int64_t count, unsigned seed) {
      return to_doubles(random_values<bf16>(count, seed, 1));
    };
    ScanInputs in{drawn(kChannels * time, 1),
                  drawn(kChannels * time, 2),
                  drawn(kChannels * kStates, 3),
                  drawn(kStates * time, 4),
                  drawn(kStates * time, 5),
                  drawn(kChannels, 6),
                  drawn(kChannels * std::ssize(lengths) * kStates, 7)};
    for (double& value : in.delta) value = std::abs(value);
    for (double& value : in.a) value = -std::abs(value);
    Values y(in.u.size());
    Values h = in.initial;
    for (int64_t i = 0; i < std::ssize(y); ++i) {
      const int64_t channel = i / time;
      y[i] = in.d[channel] * in.u[i];
      for (int64_t n = 0; n < kStates; ++n) {
        double& state =
            h[(channel * std::ssize(lengths) + static_cast<int64_t>(steps.sequences[i % time])) * kStates +
              n];
        state = std::exp(in.delta[i] * in.a[channel * kStates + n]) * state +
                in.delta[i] * in.b[n * time + i % time] * in.u[i];
        y[i] += in.c[n * time + i % time] * state;
      }
    }
    expect_scan(backend, steps, in, y, h);
  }
}

}  // namespace
