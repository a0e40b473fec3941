#include "../../gradient_support.h"

namespace {

LANEFUSE_TEST(CrossEntropyBackward, MatchesFloat64) {
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const auto width = static_cast<size_t>(shape[1]);
    const Values logits = drawn<T>(shape, 1, 9);
    const Values labels = repeated({0, static_cast<double>(width - 1), -100, 3}, shape[0]);
    const Values dlosses = drawn<float>({shape[0]}, 2);
    const Values shares = reference::softmax(logits, width);
    const Values exact = generated(logits.size(), [&](size_t i) {
      const double label = labels[i / width];
      const double target =
          (label == static_cast<double>(i % width) ? 0.75 : 0) + 0.25 / static_cast<double>(width);
      return label == -100 ? 0 : dlosses[i / width] * (shares[i] - target);
    });
    compare(backend, [&](Trial& trial) {
      const auto both = trial.in_place(shape, as<T>(logits), placement);
      run_op(trial,
             lf::CrossEntropyBackwardArgs{both, trial.input({shape[0]}, as<int64_t>(labels)),
                                          trial.input({shape[0]}, as<float>(dlosses)), both, -100, 0.25F});
      trial.expect_close(both, exact);
    });
  });
}

template <class T>
void expect_chunk(Backend backend, int64_t first, int64_t width) {
  constexpr int kClasses = 5000;
  const lf::Dims shape{5, width};
  const Values logits = drawn<float>(shape, 1, 9);
  const Values totals = {40, 41.5, reference::kNan, 39, 44};
  const Values labels = {static_cast<double>(first), static_cast<double>(first + width - 1), -100, 0,
                         kClasses - 1};
  const Values dlosses = drawn<float>({5}, 2);
  const Values exact = generated(logits.size(), [&](size_t i) {
    const size_t y = i / width;
    const double target = (labels[y] == static_cast<double>(first + i % width) ? 0.75 : 0) + 0.25 / kClasses;
    return labels[y] == -100 ? 0 : dlosses[y] * (std::exp(logits[i] - totals[y]) - target);
  });
  compare(backend, [&](Trial& trial) {
    const auto dlogits = trial.output<T>(shape);
    run_op(trial, lf::CrossEntropyChunkBackwardArgs{
                      trial.input(shape, as<float>(logits)), dlogits, trial.input({5}, as<float>(totals)),
                      trial.input({5}, as<int64_t>(labels)), trial.input({5}, as<float>(dlosses)),
                      static_cast<int>(first), kClasses, -100, 0.25F});
    trial.expect_close(dlogits, exact);
  });
}

LANEFUSE_TEST(CrossEntropyChunkBackward, MatchesFloat64) {
  for (const auto& [first, width] : {std::pair{0, 5000}, {128, 4096}, {4993, 7}}) {
    expect_chunk<float>(backend, first, width);
    expect_chunk<lf::bf16>(backend, first, width);
  }
}

LANEFUSE_TEST(CrossEntropyChunkBackward, WrongLabelsAndClassesAreNeverPlausible) {
  run_alone(backend, [&](Trial& trial) {
    const bool throws = backend == Backend::kCpu;
    const auto dlogits = throws ? untouchable<float>(trial, {2, 1}) : trial.output<float>({2, 1});
    const auto zeros = trial.input({2}, as<float>({0, 0}));
    const lf::CrossEntropyChunkBackwardArgs args{zeros.reshape({2, 1}),
                                                 dlogits,
                                                 zeros,
                                                 trial.input({2}, as<int64_t>({3, 0})),
                                                 trial.input({2}, as<float>({1, 2})),
                                                 1,
                                                 3};
    if (throws) {
      expect_op_refusal(trial, args, [](auto& a) { a.first_class = 3; }, "must lie among the 3 classes");
      return expect_op_refusal(trial, args, [](auto&) {}, "labels[0] must be -100 or from 0 to 2, but is 3");
    }
    run_op(trial, args);
    trial.expect_close(dlogits, {reference::kNan, 2});
  });
}

LANEFUSE_TEST(CrossEntropyBackward, AWrongLabelIsNeverPlausible) {
  run_alone(backend, [&](Trial& trial) {
    const bool throws = backend == Backend::kCpu;
    const auto dlogits = throws ? untouchable<float>(trial, {2, 2}) : trial.output<float>({2, 2});
    const lf::CrossEntropyBackwardArgs args{trial.input({2, 2}, as<float>({0, 0, 0, 0})),
                                            trial.input({2}, as<int32_t>({2, 1})),
                                            trial.input({2}, as<float>({1, 1})), dlogits};
    if (throws)
      return expect_op_refusal(trial, args, [](auto&) {}, "labels[0] must be -100 or from 0 to 1, but is 2");
    run_op(trial, args);
    trial.expect_close(dlogits, {reference::kNan, reference::kNan, 0.5, -0.5});
  });
}

}  // namespace
