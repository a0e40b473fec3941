#pragma once

#include <limits>
#include <numbers>

#include <lanefuse/core/math/cast.h>
#include <lanefuse/core/math/operators.h>
#include <lanefuse/core/math/primitives.h>

// Each function is defined once, from the primitives, so that every backend gives the same bits. The
// polynomials are minimax fits over the stated ranges.

namespace lanefuse {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

namespace detail {

/// Horner's rule, highest power first.
template <class V, class... Floats>
LF_FN V polynomial(V x, float highest, Floats... rest) {
  V sum = highest;
  ((sum = lanefuse::fma(sum, x, rest)), ...);
  return sum;
}

struct IsNan {
  template <NoPixel V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    return x != x;  // NOLINT(misc-redundant-expression)
  }
};

struct Greater {
  template <NoPixel A, NoPixel B>
  [[nodiscard]] LF_FN auto exec(A a, B b) const {
    if constexpr (requires { lanewise_max(a, b); }) {
      return lanewise_max(a, b);
    } else {
      return lanefuse::select(a >= b || IsNan{}.exec(a), a, b);
    }
  }
};

struct Lesser {
  template <NoPixel A, NoPixel B>
  [[nodiscard]] LF_FN auto exec(A a, B b) const {
    if constexpr (requires { lanewise_min(a, b); }) {
      return lanewise_min(a, b);
    } else {
      return lanefuse::select(a <= b || IsNan{}.exec(a), a, b);
    }
  }
};

struct Abs {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    if constexpr (std::same_as<V, float>) {
      return ::fabsf(x);  // In this form, a GPU gets it for free.
    } else if constexpr (std::same_as<Lane<V>, float>) {
      return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(x) & 0x7fffffffU);
    } else {
      return lanefuse::select(x < 0, -x, x);
    }
  }
};

template <class V>
LF_FN V with_sign_of(V x, V magnitude) {
  const auto sign = lanefuse::bit_cast<uint32_t>(x) & 0x80000000U;
  return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(magnitude) | sign);
}

struct CopySign {
  template <NoPixel A, NoPixel B>
  [[nodiscard]] LF_FN auto exec(A size, B sign) const {
    return with_sign_of<decltype(size * sign)>(sign, Abs{}.exec(size));
  }
};

struct Clamp {
  template <NoPixel V, NoPixel Low, NoPixel High>
  [[nodiscard]] LF_FN auto exec(V x, Low low, High high) const {
    return Lesser{}.exec(Greater{}.exec(x, low), high);
  }
};

struct Rsqrt {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return 1.0F / lanefuse::sqrt(x);
  }
};

/// 1 / x, for x from 2^-100 to 2^100. A GPU's own division holds a branch for the other numbers, which keeps
/// a thread's elements from overlapping.
struct ModerateReciprocal {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    if constexpr (requires { lanewise_reciprocal(*this, x); }) {
      return lanewise_reciprocal(*this, x);
    } else {
      return 1.0F / x;
    }
  }
};

/// NaN passes through these two. In this form, each takes a GPU one instruction.
template <class V>
LF_FN V at_least(V x, float lowest) {
  if constexpr (requires { lanewise_at_least(x, lowest); }) {
    return lanewise_at_least(x, lowest);
  } else {
    return lanefuse::select(x < lowest, lowest, x);
  }
}

template <class V>
LF_FN V at_most(V x, float highest) {
  if constexpr (requires { lanewise_at_most(x, highest); }) {
    return lanewise_at_most(x, highest);
  } else {
    return lanefuse::select(x > highest, highest, x);
  }
}

/// e^x, where x is at most 89, or at most 0 without kMayGrow.
template <bool kMayGrow, class V>
LF_FN V bounded_exp(V x) {
  constexpr bool kHasScale = requires { lanewise_scale(x, x); };
  // 2^n may be subnormal or too large itself, so it comes in two factors. If n can't be positive, one is a
  // constant that the polynomial takes in.
  constexpr bool kOneFactor = !kMayGrow && !kHasScale;
  constexpr float kUnit = kOneFactor ? 0x1p-63F : 1.0F;
  // x = n ln 2 + r. Adding kShift rounds n to an integer, and leaves the factors' exponents in the low bits.
  constexpr float kShift = 0x1.8p23F + 127 + (kOneFactor ? 63 : 127);
  x = at_least(x, -105.0F);  // Below that the result is 0 anyway.
  const V shifted = lanefuse::fma(x, std::numbers::log2e_v<float>, float{kShift});
  const V n = shifted - float{kShift};
  // The second constant is what ln 2 lost in becoming a float.
  const V r = lanefuse::fma(n, 1.90465421e-9F, lanefuse::fma(n, -std::numbers::ln2_v<float>, x));
  const V y = polynomial(r, 0.00138145592F * kUnit, 0.0083687352F * kUnit, 0.041668389F * kUnit,
                         0.166665211F * kUnit, 0.49999994F * kUnit, kUnit, kUnit);
  const auto exponents = lanefuse::bit_cast<uint32_t>(shifted);
  if constexpr (kHasScale) {
    return lanewise_scale(y, n);
  } else if constexpr (kOneFactor) {
    return y * lanefuse::bit_cast<float>(exponents << 23);
  } else {
    const auto first = (exponents << 22) & 0x7f800000U;
    return y * lanefuse::bit_cast<float>(first) * lanefuse::bit_cast<float>((exponents << 23) - first);
  }
}

struct Exp {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return bounded_exp<true>(at_most(x, 89.0F));  // Past that the result is infinite anyway.
  }
};

struct ExpNegAbs {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    if constexpr (Vector<V>) {
      return bounded_exp<false>(with_sign_of(V(-0.0F), x));
    } else {
      return bounded_exp<false>(-Abs{}.exec(x));
    }
  }
};

/// Adding this rounds a float to an integer, which the sum has in its low bits.
inline constexpr float kIntegerShift = 0x1.8p23F;

/// 2^(n + fraction) within 2 ulps, where `shifted` is n + kIntegerShift and the fraction is up to ½ in size.
template <class V>
LF_FN V quick_exp2(V shifted, V fraction) {
  const V y =
      polynomial(fraction, 0.00132696179F, 0.0096714953F, 0.055507116F, 0.240222439F, 0.693147004F, 1.0F);
  return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(y) +
                                   (lanefuse::bit_cast<uint32_t>(shifted) << 23));
}

/// e^x to six digits for x up to 0, but no less than 2^-125. That is enough beside a 1, and takes 10
/// instructions in place of 14.
struct QuickExp {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    x = at_least(x, -86.0F);
    const V shifted = lanefuse::fma(x, +std::numbers::log2e_v<float>, +kIntegerShift);
    return quick_exp2<V>(shifted, lanefuse::fma(x, +std::numbers::log2e_v<float>, +kIntegerShift - shifted));
  }
};

/// 2^x for x up to 15, and 0 below −126. A GPU has one instruction for it, whose last two bits are its own.
/// But no inexact power of a multiple of kHalfPowerStep is within 2.7 ulps of a tie between two bf16 or fp16,
/// so such a result is the same everywhere once it is rounded to one.
struct Exp2ForHalves {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    if constexpr (requires { lanewise_exp2(*this, x); }) {
      return lanewise_exp2(*this, x);
    } else {
      const V shifted = x + +kIntegerShift;
      return lanefuse::select(x < -126.0F, 0.0F, quick_exp2<V>(shifted, x - (shifted - +kIntegerShift)));
    }
  }
};
inline constexpr float kHalfPowerStep = 0x1p-10F;

/// n / d for d from 1 to 2, without a division.
template <class V>
LF_FN V divide_by_1_to_2(V n, V d) {
  const V guess = polynomial(d, -128.0F / 577, 768.0F / 577, -1696.0F / 577, 1632.0F / 577);
  const V inverse = lanefuse::fma(lanefuse::fma(-d, guess, 1.0F), guess, guess);
  const V quotient = n * inverse;
  return lanefuse::fma(lanefuse::fma(-d, quotient, n), inverse, quotient);
}

struct Sigmoid {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const V decay = ExpNegAbs{}.exec(x);
    return divide_by_1_to_2<V>(lanefuse::select(x < 0.0F, decay, 1.0F), 1.0F + decay);
  }
};

struct Tanh {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const V size = Abs{}.exec(x);
    const V square = x * x;
    const V series =
        polynomial(square, -0.0057170447F, 0.0206505861F, -0.0537434965F, 0.133314908F, -0.333332837F);
    const V near_zero = lanefuse::fma(series * square, size, size);
    const V growth = bounded_exp<true>(at_most(size + size, 60.0F));  // Past that the result is 1 anyway.
    const V elsewhere = 1.0F - 2.0F * ModerateReciprocal{}.exec(growth + 1.0F);
    return with_sign_of(x, lanefuse::select(size < 0.625F, near_zero, elsewhere));
  }
};

struct Erf {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const V size = Lesser{}.exec(Abs{}.exec(x), 4.0F);  // From 4 on, erf rounds to 1.
    const V series = polynomial(size * size, 7.88912294e-05F, -0.000802084222F, 0.00518953567F,
                                -0.0268544443F, 0.112836003F, -0.37612626F, 0.128379166F);
    const V log_erfc = polynomial(size - 1.0F, -2.16867629e-05F, 0.000289527961F, -0.00201196643F,
                                  0.0100464523F, -0.0415634811F, -0.843107104F, -2.63896751F, -1.84960556F);
    const V near_zero = lanefuse::fma(series, size, size);
    return with_sign_of(x, lanefuse::select(size < 1.0F, near_zero, 1.0F - Exp{}.exec(log_erfc)));
  }
};

}  // namespace detail

/// The greater and the lesser of two values: NaN if either is, and the first if they compare equal.
LF_DETAIL_BINARY(max, detail::Greater)
LF_DETAIL_BINARY(min, detail::Lesser)

/// clamp(x, low, high) is min(max(x, low), high).
LF_DETAIL_TERNARY(clamp, detail::Clamp)

/// copysign(size, sign), of floats.
LF_DETAIL_BINARY(copysign, detail::CopySign)

LF_DETAIL_UNARY(abs, detail::Abs)
LF_DETAIL_UNARY(is_nan, detail::IsNan)
LF_DETAIL_UNARY(rsqrt, detail::Rsqrt)
LF_DETAIL_UNARY(exp, detail::OfAFloat<detail::Exp>)
LF_DETAIL_UNARY(sigmoid, detail::OfAFloat<detail::Sigmoid>)
LF_DETAIL_UNARY(tanh, detail::OfAFloat<detail::Tanh>)
LF_DETAIL_UNARY(erf, detail::OfAFloat<detail::Erf>)

/// The bits of exp(-abs(x)), in fewer instructions.
LF_DETAIL_UNARY(exp_neg_abs, detail::OfAFloat<detail::ExpNegAbs>)

}  // namespace lanefuse
