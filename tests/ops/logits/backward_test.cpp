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
