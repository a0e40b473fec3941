#include "norm/norm_support.h"

// The bound lets a half-precision result be an ulp off. Here it must be the f32 result, rounded once.

namespace {

/// `call(type)` makes inputs of that type from values that `Half` holds, runs an op, and returns its output.
template <class Half>
void expect_one_rounding(Trial& trial, const auto& call) {
  trial.expect_equal(call(Half{}), to_doubles(as<Half>(to_doubles(trial.values(call(float{}))))));
}

template <class Half>
void check_rounding(Backend backend, int64_t width) {
  compare(backend, [&](Trial& trial) {
    // Their squares, and some of their sums, are past f16's range.
    const auto input = [&]<class T>(T, const lf::Dims& shape, unsigned seed, float limit = 30'000) {
      return trial.input(shape, as<T>(to_doubles(random_values<Half>(count_of(shape), seed, limit))));
    };
    for (const TestedNorm& norm : kAllNorms) {
      if (norm.traits.adds || norm.traits.quantizes) continue;  // These round twice by contract.
      SCOPED_TRACE(norm.traits.name);
      for (const float limit : {4.0F, 30'000.0F}) {
        expect_one_rounding<Half>(trial, [&]<class T>(T type) {
          const auto out = trial.output<T>({2, width});
          NormViews views{.x = input(type, {2, norm.traits.gated ? 2 * width : width}, 1, limit), .out = out};
          for (int i = 0; i < norm.traits.parameters; ++i)
            views.parameters[i] = input(type, {width}, 2 + i, 2);
          norm.run(trial, views);
          return out;
        });
      }
    }
    for (const int dim : {0, 1}) {
      expect_one_rounding<Half>(trial, [&]<class T>(T type) {
        const auto out = trial.output<T>({9, width});
        run_op(trial, lf::CumsumArgs{input(type, out.shape(), 1), out, dim});
        return out;
      });
    }
    expect_one_rounding<Half>(trial, [&]<class T>(T type) {
      const auto out = trial.output<T>({2, width});
      run_op(trial,
             lf::MoeUnpermuteArgs{input(type, {3, width}, 1), trial.input<int32_t>({6}, {0, 1, 2, 2, 2, 1}),
                                  input(float{}, {2, 3}, 2, 2), out, 0.3F, input(type, out.shape(), 3)});
      return out;
    });
  });
}

LANEFUSE_TEST(Rounding, AHalfResultIsTheFloatOneRounded) {
  for (const int64_t width : {13, 1152, 40'000}) {
    check_rounding<bf16>(backend, width);
    check_rounding<fp16>(backend, width);
  }
}

}  // namespace
