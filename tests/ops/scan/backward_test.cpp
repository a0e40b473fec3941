#include "../../gradient_support.h"

namespace {

/// Of an inclusive product along each row, by the recurrence.
Values exact_gradient(const Values& x, const Values& dy, const Values& ids) {
  const size_t width = ids.size();
  const auto goes_on = [&](size_t i) { return i % width > 0 && ids[i % width] == ids[i % width - 1]; };
  Values dx(x.size());
  for (size_t i = 0; i < x.size(); ++i) dx[i] = goes_on(i) ? dx[i - 1] * x[i - 1] : 1;
  double back = 0;
  for (size_t i = x.size(); i-- > 0;) {
    dx[i] *= back + dy[i];
    back = goes_on(i) ? x[i] * (back + dy[i]) : 0;
  }
  return dx;
}

LANEFUSE_TEST(CumprodBackward, MatchesFloat64WithZerosAndSegments) {
  for (const int64_t width : {1, 7, 771, 4096, 50'000}) {
    const lf::Dims shape{3, width};
    Values x = drawn<float>(shape, 1, 0.01F);
    for (double& factor : x) factor = static_cast<float>(std::exp(factor));
    x[width / 2] = x[width + width / 3] = x[2 * width - 1] = 0;
    const Values dy = generated(x.size(), [](size_t i) { return static_cast<double>(1 + i % 3); });
    for (const bool has_segments : {false, true}) {
      const Values ids =
          generated(width, [&](size_t i) { return has_segments ? std::floor(std::cbrt(i + 0.5)) : 0; });
      compare(backend, [&](Trial& trial) {
        const auto dx = trial.output<float>(shape);
        lf::CumprodBackwardArgs args{trial.input(shape, as<float>(x)), trial.input(shape, as<float>(dy)), dx};
        if (has_segments) args.segment_ids = trial.input({width}, as<int32_t>(ids));
        run_op(trial, args);
        trial.expect_close(dx, exact_gradient(x, dy, ids), width);
      });
    }
  }
}

}  // namespace
