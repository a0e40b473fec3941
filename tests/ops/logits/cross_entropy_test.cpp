#include "../../shipped_ops.h"

namespace {

using lf::LossReduction;
using reference::kInfinity;
using reference::kNan;

Values exact_losses(const Values& logits, const Values& labels, double smoothing) {
  const size_t classes = logits.size() / labels.size();
  const Values probabilities = reference::softmax(logits, classes);
  Values losses(labels.size());
  for (size_t row = 0; row < labels.size(); ++row) {
    if (labels[row] == -100) continue;
    const double* const own = &probabilities[row * classes];
    losses[row] = -(1 - smoothing) * std::log(own[static_cast<size_t>(labels[row])]);
    for (size_t i = 0; smoothing > 0 && i < classes; ++i)
      losses[row] -= smoothing * std::log(own[i]) / static_cast<double>(classes);
  }
  return losses;
}

template <class T, class Label = int64_t>
void check(Backend backend, const Values& logits, const Values& labels, float smoothing = 0,
           Placement placement = {}) {
  const lf::Dims shape{std::ssize(labels), std::ssize(logits) / std::ssize(labels)};
  SCOPED_TRACE(lf::detail::join(shape, ' ', lf::kDTypeOf<T>, ' ', smoothing));
  const Values losses = exact_losses(logits, labels, smoothing);
  const double total = std::accumulate(losses.begin(), losses.end(), 0.0);
  const auto counted = static_cast<double>(std::ssize(labels) - std::ranges::count(labels, -100));
  compare(backend, [&](Trial& trial) {
    const auto x = trial.input(shape, as<T>(logits), placement);
    const auto targets = trial.input({shape[0]}, as<Label>(labels));
    const auto expect = [&](LossReduction reduction, const lf::Dims& out_shape, const Values& exact) {
      const auto out = trial.output<float>(out_shape);
      run_op(trial, lf::CrossEntropyArgs{x, targets, out, -100, smoothing, reduction});
      trial.expect_close(out, exact);
    };
    expect(LossReduction::kNone, {shape[0]}, losses);
    expect(LossReduction::kSum, {}, {total});
    expect(LossReduction::kMean, {}, {total / counted});
  });
}

LANEFUSE_TEST(CrossEntropy, MatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t classes : {2, 10, 1000, 4096, 4104, 50'257}) {
      const Values logits = to_doubles(random_values<T>(4 * classes, 1, 12));
      const Values labels{0, static_cast<double>(classes - 1), -100, 1};
      check<T>(backend, logits, labels);
      check<T, int32_t>(backend, logits, labels, 0.1F, {.misalignment = classes == 1000 ? 1 : 0});
    }
  });
  check<bf16>(backend, to_doubles(random_values<bf16>(15'000)), repeated({0, 2, -100, 1}, 5000));
}

LANEFUSE_TEST(CrossEntropy, MaskedAndShiftedLogits) {
  Values masked(10'000, -kInfinity);
  masked[5000] = 1;
  masked[5001] = 2;
  check<float>(backend, masked, {5000});
  check<float>(backend, masked, {0});
  check<float>(backend, masked, {5000}, 0.5F);
  Values shifted = small_integers(10'000, 1);
  for (double& logit : shifted) logit += 1e6;
  check<float>(backend, shifted, {9999}, 0.5F);
  check<float>(backend, {0, kNan, 1, 2, kInfinity, 0, kNan, kNan}, {0, 1, 0, -100});
  check<float>(backend, {1, 2}, {-100});
}

LANEFUSE_TEST(CrossEntropy, AMeanOfHugeLossesIsFinite) {
  compare(backend, [&](Trial& trial) {
    const auto out = trial.output<float>({});
    run_op(trial, lf::CrossEntropyArgs{trial.input({3, 2}, as<float>(repeated({0, -0x1p127}, 6))),
                                       trial.input({3}, as<int64_t>({1, -100, 1})), out});
    trial.expect_equal(out, {0x1p127});
  });
}

LANEFUSE_TEST(CrossEntropy, OfNoRows) {
  compare(backend, [&](Trial& trial) {
    const std::array out{trial.output<float>({}), trial.output<float>({})};
    lf::CrossEntropyArgs args{trial.input<float>({0, 5}, {}), trial.input<int64_t>({0}, {}), out[0]};
    run_op(trial, args);
    args.out = out[1];
    args.reduction = LossReduction::kSum;
    run_op(trial, args);
    trial.expect_equal(out[0], {kNan});
    trial.expect_equal(out[1], {0});
  });
}

LANEFUSE_TEST(CrossEntropy, ALabelOutOfRangeIsNoPlausibleLoss) {
  run_alone(backend, [&](Trial& trial) {
    const auto out = backend == Backend::kCpu ? untouchable<float>(trial, {3}) : trial.output<float>({3});
    const lf::CrossEntropyArgs args{trial.input({3, 1}, as<float>({1, 2, 3})),
                                    trial.input({3}, as<int64_t>({0, 1, -1})),
                                    out,
                                    -100,
                                    0,
                                    LossReduction::kNone};
    if (backend == Backend::kCpu)
      return expect_refusal([&] { run_op(trial, args); },
                            "cross_entropy: labels[1] must be -100 or from 0 to 0, but is 1");
    run_op(trial, args);
    trial.expect_equal(out, {0, kNan, kNan});
  });
}

LANEFUSE_TEST(CrossEntropy, RefusesWhatDoesNotFit) {
  run_alone(backend, [&](Trial& trial) {
    const auto logits = untouchable<float>(trial, {3, 4});
    const lf::CrossEntropyArgs good{logits, trial.input({3}, as<int64_t>({0, 1, 2})),
                                    untouchable<float>(trial, {})};
    expect_op_refusal(
        trial, good, [](auto& args) { args.label_smoothing = 1.5F; },
        "label_smoothing must be from 0 to 1, but is 1.5");
    expect_op_refusal(
        trial, good, [](auto& args) { args.reduction = LossReduction::kNone; },
        "out must have shape [3], but has []");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.logits = logits.slice(0, 0, 2); },
        "labels must have shape [2], but has [3]");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.logits = logits.slice(1, 0, 0); },
        "logits must have at least one class");
  });
}

}  // namespace
