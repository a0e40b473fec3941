#include "../../gradient_support.h"

namespace {

LANEFUSE_TEST(RopeBackward, UndoesTheTurn) {
  for_each_float_type([&]<class T>(T) {
    for (const auto& sizes : {std::pair(64, 64), std::pair(80, 32), std::pair(6, 6)}) {
      const lf::Dims shape{3, 2, sizes.first};
      const size_t half = sizes.second / 2;
      const Values dy = drawn<T>(shape, 1);
      const Values table = drawn<float>({3, sizes.second}, 2);
      for (const bool interleaved : {false, true}) {
        Values exact = dy;
        for (size_t head = 0; head < 6; ++head) {
          for (size_t pair = 0; pair < half; ++pair) {
            const size_t first = head * sizes.first + (interleaved ? 2 * pair : pair);
            const size_t second = first + (interleaved ? 1 : half);
            const double* const angle = &table[(2 - head / 2) * 2 * half + pair];
            exact[first] = dy[first] * angle[0] + dy[second] * angle[half];
            exact[second] = dy[second] * angle[0] - dy[first] * angle[half];
          }
        }
        compare(backend, [&](Trial& trial) {
          const auto dx = trial.output<T>(shape);
          run_op(trial,
                 lf::RopeBackwardArgs{trial.input(shape, as<T>(dy)), trial.input({3}, as<int32_t>({2, 1, 0})),
                                      trial.input({3, sizes.second}, as<float>(table)), dx, interleaved});
          trial.expect_close(dx, exact);
        });
      }
    }
  });
}

}  // namespace
