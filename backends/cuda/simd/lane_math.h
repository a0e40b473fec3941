#pragma once

#include <lanefuse/backends/cuda/runtime/launch.h>
#include <lanefuse/core/math/associative.h>

// The instructions that give the results of some of core's functions sooner.

#ifdef __CUDA_ARCH__

namespace lanefuse::detail {

template <class Op>
LF_DEVICE float lanewise_extreme(EitherZero<Op> /*op*/, float a, float b) {
  if constexpr (std::same_as<Op, Max<float>>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  } else {
    asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  }
  return a;
}

/// One step of Newton's method makes the approximation the nearest float.
template <std::same_as<float> T>
LF_DEVICE T lanewise_reciprocal(ModerateReciprocal /*op*/, T x) {
  T guess = 0;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(x));
  return ::fmaf(guess, ::fmaf(-x, guess, 1.0F), guess);
}

template <std::same_as<float> T>
LF_DEVICE T lanewise_exp2(Exp2ForHalves /*op*/, T x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

}  // namespace lanefuse::detail

#endif
