#include "../../shipped_ops.h"

// log_softmax, gated_rms_norm, and the forms of other ops that take an operand more or a wider one.

namespace {

using reference::kInfinity;
using reference::kNan;

const auto kWidths = wants_few_lengths()
                         ? std::vector<int64_t>{128, 771, 50'257}
                         : std::vector<int64_t>{1, 7, 128, 771, 5120, 50'257, 128'256, 600'000};

lf::Dims rows_of(int64_t width) { return {width < 10'000 ? 5 : 1, width}; }

template <class T>
Values drawn(const lf::Dims& shape, unsigned seed, float scale = 2) {
  return to_doubles(random_values<T>(count_of(shape), seed, scale));
}

LANEFUSE_TEST(LogSoftmax, MatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t width : kWidths) {
      const lf::Dims shape = rows_of(width);
      const Values x = drawn<T>(shape, 1, 20);
      Values exact = reference::softmax(x, width);
      for (double& value : exact) value = std::log(value);
      compare(backend, [&](Trial& trial) {
        const auto out = trial.in_place(shape, as<T>(x));
        run_op(trial, lf::LogSoftmaxArgs{out, out});
        trial.expect_close(out, exact);
      });
    }
  });
}

LANEFUSE_TEST(LogSoftmax, KeepsWhatSoftmaxWouldLose) {
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input(
        {3, 3}, as<float>({1e4, -kInfinity, -1e4, -kInfinity, -kInfinity, -kInfinity, 0, kNan, 1}));
    const auto out = trial.output<float>({3, 3});
    run_op(trial, lf::LogSoftmaxArgs{x, out});
    trial.expect_equal(out, {0, -kInfinity, -2e4, kNan, kNan, kNan, kNan, kNan, kNan});
  });
}

template <class T, class Weight>
void check_gated_norm(Backend backend, int64_t width, bool gate_first) {
  const lf::Dims shape = rows_of(width);
  const Values x = drawn<T>(shape, 1);
  const Values gate = drawn<T>(shape, 2);
  const Values weight = drawn<Weight>({width}, 3);
  const auto opened = [&](Values values) {
    for (size_t i = 0; i < values.size(); ++i) values[i] *= reference::silu(gate[i]);
    return values;
  };
  const Values exact =
      gate_first ? reference::rms_norm(opened(x), weight) : opened(reference::rms_norm(x, weight));
  compare(backend, [&](Trial& trial) {
    const auto out = trial.in_place(shape, as<T>(gate));
    run_op(trial, lf::GatedRmsNormArgs{trial.input(shape, as<T>(x)), out,
                                       trial.input({width}, as<Weight>(weight)), out, 1e-6F, gate_first});
    trial.expect_close(out, exact);
  });
}

LANEFUSE_TEST(GatedRmsNorm, MatchesFloat64) {
  for (const int64_t width : kWidths) {
    for (const bool gate_first : {false, true}) {
      check_gated_norm<bf16, bf16>(backend, width, gate_first);
      if (width > 10'000) continue;
      check_gated_norm<fp16, float>(backend, width, gate_first);
      check_gated_norm<float, float>(backend, width, gate_first);
    }
  }
}

template <class T, class Weight>
void check_wide_residual(Backend backend, int64_t width) {
  const lf::Dims shape = rows_of(width);
  const Values x = drawn<T>(shape, 1);
  const Values residual = drawn<float>(shape, 2);
  const Values weight = drawn<Weight>({width}, 3);
  const Values bias = drawn<T>({width}, 4);
  const Values sum = reference::rounded_sum(x, residual, reference::kF32);
  Values layer = reference::layer_norm(sum, width);
  for (size_t i = 0; i < layer.size(); ++i) layer[i] = layer[i] * weight[i % width] + bias[i % width];
  for (const bool is_layer : {false, true}) {
    compare(backend, [&](Trial& trial) {
      const auto y = trial.in_place(shape, as<T>(x));
      const auto total = trial.in_place(shape, as<float>(residual));
      const auto scale = trial.input({width}, as<Weight>(weight));
      is_layer ? run_op(trial, lf::FusedAddLayerNormArgs{y, total, scale, trial.input({width}, as<T>(bias)),
                                                         y, total})
               : run_op(trial, lf::FusedAddRmsNormArgs{y, total, scale, y, total, 1e-6F, 1});
      trial.expect_equal(total, sum);
      trial.expect_close(y, is_layer ? layer : reference::rms_norm(sum, weight, 1e-6, 1));
    });
  }
}

LANEFUSE_TEST(FusedAddNorms, TakeAnF32Residual) {
  for (const int64_t width : kWidths) {
    check_wide_residual<bf16, bf16>(backend, width);
    if (width < 10'000) check_wide_residual<fp16, float>(backend, width);
  }
}

LANEFUSE_TEST(GatedActivations, TakeTwoTensors) {
  for (const int64_t width : {7, 1024}) {
    compare(backend, [&](Trial& trial) {
      const auto both = trial.input({3, 2 * width}, random_values<bf16>(6 * width));
      const auto gate = trial.input({3, width}, trial.values(both.slice(1, 0, width)));
      const auto up = trial.input({3, width}, trial.values(both.slice(1, width, 2 * width)));
      const std::array out{trial.output<bf16>({3, width}), trial.output<bf16>({3, width})};
      run_op(trial, lf::SiluAndMulArgs{gate, out[0], up});
      run_op(trial, lf::GeluAndMulArgs{gate, out[1], lf::GeluApproximation::kNone, up});
      trial.expect_close(out[0], reference::gated(to_doubles(trial.values(both)), width, reference::silu));
      trial.expect_close(out[1], reference::gated(to_doubles(trial.values(both)), width, reference::gelu));
      expect_op_refusal(
          trial, lf::SiluAndMulArgs{gate, out[0], up}, [&](auto& args) { args.up = both; },
          lf::detail::join("silu_and_mul: up must have shape ", gate.shape()));
    });
  }
}

}  // namespace
