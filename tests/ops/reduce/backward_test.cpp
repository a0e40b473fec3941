#include "../../gradient_support.h"

namespace {

LANEFUSE_TEST(ReduceBackward, MatchesFloat64WithTies) {
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const auto width = static_cast<size_t>(shape[1]);
    const Values x = small_integers(count_of(shape), 1);
    const Values dy = drawn<T>({shape[0]}, 2);
    // A softmax that is steep enough shares evenly among the greatest.
    for (const auto& way :
         {std::pair(lf::WeighedReduceOp::kLogsumexp, 1), std::pair(lf::WeighedReduceOp::kMax, 1000),
          std::pair(lf::WeighedReduceOp::kMin, -1000)}) {
      const Values shares =
          reference::softmax(generated(x.size(), [&](size_t i) { return x[i] * way.second; }), width);
      compare(backend, [&](Trial& trial) {
        const auto dx = trial.output<T>(shape, placement);
        run_op(trial, lf::ReduceBackwardArgs{trial.input(shape, as<T>(x), placement),
                                             trial.input({shape[0]}, as<T>(dy)), dx, way.first});
        trial.expect_close(dx, generated(x.size(), [&](size_t i) { return shares[i] * dy[i / width]; }));
      });
    }
  });
}

}  // namespace
