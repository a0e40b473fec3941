#include "../../gradient_support.h"

namespace {

LANEFUSE_TEST(FusedTopKBackward, MatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t experts : {5, 128, 1024}) {
      const Values logits = drawn<T>({1, experts}, 1);
      const std::array<size_t, 2> ids{static_cast<size_t>(experts - 1), 2};
      const Values dweights{1.5, -0.25};
      for (const auto scoring : {lf::ScoringFunc::kSoftmax, lf::ScoringFunc::kSigmoid}) {
        for (const bool renormalize : {false, true}) {
          const auto weights_of = [&](const Values& all) {
            const Values scores =
                scoring == lf::ScoringFunc::kSoftmax
                    ? reference::softmax(all, all.size())
                    : generated(all.size(), [&](size_t i) { return 1 / (1 + std::exp(-all[i])); });
            return generated(2, [&](size_t k) {
              return scores[ids[k]] / (renormalize ? scores[ids[0]] + scores[ids[1]] : 1);
            });
          };
          const auto loss = [&](size_t moved, double step) {
            const Values weights =
                weights_of(generated(experts, [&](size_t i) { return logits[i] + (i == moved ? step : 0); }));
            return weights[0] * dweights[0] + weights[1] * dweights[1];
          };
          const Values exact =
              generated(experts, [&](size_t i) { return (loss(i, 1e-4) - loss(i, -1e-4)) / 2e-4; });
          compare(backend, [&](Trial& trial) {
            const auto dlogits = trial.output<T>({1, experts});
            run_op(trial, lf::FusedTopKBackwardArgs{
                              trial.input({1, experts}, as<T>(logits)),
                              trial.input({1, 2}, as<float>(weights_of(logits))),
                              trial.input({1, 2}, std::vector<int32_t>(ids.begin(), ids.end())),
                              trial.input({1, 2}, as<float>(dweights)), dlogits, scoring, renormalize});
            trial.expect_close(dlogits, exact);
          });
        }
      }
    }
  });
}

LANEFUSE_TEST(MoeUnpermuteBackward, RowsThatAreUsedOftenOrNever) {
  const Values fwd_idx{2, 2, -1, 0, 2, 0};
  const Values weights{1, 0.5, reference::kNan, -2, 0.25, 3};
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const auto width = static_cast<size_t>(shape[1]);
    const Values rows = drawn<T>({4, shape[1]}, 1);
    const Values dy = drawn<T>({3, shape[1]}, 2);
    Values exact_rows(rows.size());
    Values exact_weights(weights.size());
    for (size_t pair = 0; pair < weights.size(); ++pair) {
      for (size_t x = 0; fwd_idx[pair] >= 0 && x < width; ++x) {
        const size_t place = static_cast<size_t>(fwd_idx[pair]) * width + x;
        exact_rows[place] += 2 * weights[pair] * dy[pair / 2 * width + x];
        exact_weights[pair] += 2 * rows[place] * dy[pair / 2 * width + x];
      }
    }
    compare(backend, [&](Trial& trial) {
      const auto drows = trial.output<T>({4, shape[1]}, placement);
      const auto dweights = trial.output<float>({3, 2});
      run_op(trial,
             lf::MoeUnpermuteBackwardArgs{
                 trial.input({4, shape[1]}, as<T>(rows), placement), trial.input({3, shape[1]}, as<T>(dy)),
                 trial.input({6}, as<int32_t>(fwd_idx)), trial.input({3, 2}, as<float>(weights)),
                 trial.input({6}, as<int64_t>({2, 3, 5, 0, 1, 4})),
                 trial.input({5}, as<int64_t>({1, 3, 3, 6, 6})), drows, dweights, 2});
      trial.expect_close(drows, exact_rows);
      trial.expect_close(dweights, exact_weights);
    });
  });
}

}  // namespace
