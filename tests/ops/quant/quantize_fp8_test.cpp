#include "../../shipped_ops.h"

namespace {

template <class T>
void check(Backend backend, const lf::Dims& shape, int block, const Values& x, Placement placement = {}) {
  SCOPED_TRACE(lf::detail::join(shape, " in blocks of ", block, ' ', lf::kDTypeOf<T>));
  const int64_t width = shape.end()[-1];
  Values scales;
  Values values;
  for (int64_t first = 0; first < std::ssize(x);) {
    const int64_t length = std::min<int64_t>(block, width - first % width);
    scales.push_back(reference::fp8_scales({&x[first], &x[first] + length}, length)[0]);
    for (const int64_t end = first + length; first < end; ++first) values.push_back(x[first] / scales.back());
  }
  compare(backend, [&](Trial& trial) {
    const auto codes = trial.output<lf::e4m3>(shape);
    const auto factors = trial.output<float>(with_width(shape, (width + block - 1) / block));
    run_op(trial, lf::QuantizeFp8Args{trial.input(shape, as<T>(x), placement), codes, factors, block});
    trial.expect_close(codes, values);
    trial.expect_close(factors.reshape({-1, 1}), scales);
  });
}

LANEFUSE_TEST(QuantizeFp8, MatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const auto& [width, block] :
         {std::array{7168, 128}, {192, 128}, {5, 128}, {771, 32}, {9, 1}, {40'000, 40'000}, {0, 128}}) {
      const Values x = to_doubles(random_values<T>(6 * int64_t{width}));
      check<T>(backend, {2, 3, width}, block, x);
      if (width < 1000) check<T>(backend, {2, 3, width}, block, x, {.misalignment = 1, .row_padding = 3});
    }
  });
}

LANEFUSE_TEST(QuantizeFp8, ABlockIsNotSpoiledByItsNeighbours) {
  check<float>(backend, {10}, 2, {0, 0, 0x1p-140, 0, 0x1p127, -1, reference::kNan, 1, 448, 1});
}

LANEFUSE_TEST(QuantizeFp8, TakesEightDimensionsThatDoNotMerge) {
  compare(backend, [&](Trial& trial) {
    const lf::Dims shape{2, 2, 2, 2, 2, 2, 2, 2};
    const auto x = trial.input(shape, random_values<float>(256)).flip(1).flip(3).flip(5);
    const auto scales = trial.output<float>(with_width(shape, 1));
    run_op(trial, lf::QuantizeFp8Args{x, trial.output<lf::e4m3>(shape), scales});
    trial.expect_close(scales, reference::fp8_scales(to_doubles(trial.values(x)), 2));
  });
}

LANEFUSE_TEST(QuantizeFp8, RefusesWhatDoesNotFit) {
  run_alone(backend, [&](Trial& trial) {
    const lf::QuantizeFp8Args good{untouchable<float>(trial, {3, 192}),
                                   untouchable<lf::e4m3>(trial, {3, 192}), untouchable<float>(trial, {3, 2})};
    expect_op_refusal(
        trial, good, [](auto& args) { args.block = 0; }, "quantize_fp8: block must be 1 or more, but is 0");
    expect_op_refusal(
        trial, good, [](auto& args) { args.block = 64; }, "scales must have shape [3, 3], but has [3, 2]");
  });
}

}  // namespace
