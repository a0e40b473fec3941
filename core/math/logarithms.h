#pragma once

#include <lanefuse/core/math/functions.h>

// Logarithms and powers. They treat zeros, infinities and NaN as C's functions of the same names do.

namespace lanefuse {
namespace detail {

/// A positive, finite x as (1 + fraction) * 2^exponent, where the first factor lies within √2 of 1.
template <class V>
struct Factored {
  V fraction;
  V exponent;

  LF_FN explicit Factored(V x) {
    const auto is_subnormal = x < 0x1p-126F;
    const auto bits = lanefuse::bit_cast<int32_t>(lanefuse::select(is_subnormal, x * 0x1p23F, x)) & INT32_MAX;
    const auto power = (bits - 0x3f3504f3) & ~0x007fffff;
    fraction = lanefuse::bit_cast<float>(bits - power) - 1.0F;
    exponent = lanefuse::cast<float>(power >> 23) - lanefuse::select(is_subnormal, 23.0F, 0.0F);
  }

  /// log(1 + fraction) - fraction, over the fraction's square.
  [[nodiscard]] LF_FN V curvature() const {
    return polynomial(fraction, -0.0763476789F, 0.12761572F, -0.131598547F, 0.142016709F, -0.166234002F,
                      0.200012386F, -0.250008196F, 0.333333313F, -0.5F);
  }
};

/// `logarithm` where x is positive and finite.
template <class V>
LF_FN V in_log_domain(V x, V logarithm) {
  const V outside = lanefuse::select(x == 0.0F, -kInfinity, lanefuse::select(x < 0.0F, +kNan, x));
  return lanefuse::select(x > 0.0F && x < +kInfinity, logarithm, outside);
}

/// log(x) + tiny, rounded together.
template <class V>
LF_FN V log_plus(V x, V tiny) {
  const Factored<V> parts(x);
  const V f = parts.fraction;
  const V of_factor = f + lanefuse::fma(f * f, parts.curvature(), tiny);
  return in_log_domain<V>(x, lanefuse::fma(parts.exponent, +std::numbers::ln2_v<float>, of_factor));
}

struct Log {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return log_plus<V>(x, 0.0F);
  }
};

struct Log1p {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const V sum = 1.0F + x;
    const V lost = x - (sum - 1.0F);
    return lanefuse::select(x == 0.0F, x, log_plus<V>(sum, lost / sum));
  }
};

struct Log2 {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    constexpr float kScale = std::numbers::log2e_v<float>;
    const Factored<V> parts(x);
    const V f = parts.fraction;
    const V rest = f * lanefuse::fma(f * +kScale, parts.curvature(), 1.92596299e-8F);  // What kScale lost.
    return in_log_domain<V>(x, lanefuse::fma(f, +kScale, rest) + parts.exponent);
  }
};

/// 2^n for a whole n from -126 to 127.
template <class V>
LF_FN V power_of_two(V n) {
  return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(n + (0x1p23F + 127)) << 23);
}

/// 2^(x + tiny).
template <class V>
LF_FN V exp2_of_sum(V x, V tiny) {
  x = at_most(at_least(x, -160.0F), 130.0F);  // Past these the result is 0 or infinite anyway.
  const V n = lanefuse::round(x);
  const V y = polynomial(x - n + tiny, 0.000153267931F, 0.00133910251F, 0.00961850584F, 0.0555035956F,
                         0.240226477F, 0.693147182F, 1.0F);
  const V half = lanefuse::floor(n * 0.5F);  // 2^n may be subnormal or too large itself.
  return y * power_of_two(half) * power_of_two<V>(n - half);
}

struct Exp2 {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    return exp2_of_sum<V>(x, 0.0F);
  }
};

struct Expm1 {
  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const V held = at_most(at_least(x, -20.0F), 89.0F);  // Past these the result is -1 or infinite anyway.
    const V n = lanefuse::round(held * +std::numbers::log2e_v<float>);
    const V r = lanefuse::fma(n, 1.90465421e-9F, lanefuse::fma(n, -std::numbers::ln2_v<float>, held));
    const V series =
        polynomial(r, 0.000197642599F, 0.00139323471F, 0.00833354332F, 0.0416664928F, 0.166666657F, 0.5F);
    const V of_r = lanefuse::fma(r * r, series, r);
    const V half_scale = power_of_two<V>(n - 1.0F);  // 2^n may be too large.
    const V scaled = lanefuse::fma(of_r, half_scale, half_scale - 0.5F) * 2.0F;
    return lanefuse::select(n == 0.0F, lanefuse::select(x == 0.0F, x, of_r), scaled);
  }
};

struct Pow {
  template <NoPixel A, NoPixel B>
  [[nodiscard]] LF_FN auto exec(A base, B exponent) const {
    static_assert(std::same_as<Lane<A>, float> && std::same_as<Lane<B>, float>,
                  "lanefuse: pow takes floats; write constants as 0.5f");
    using V = decltype(base * exponent);
    const V x = base;
    const V y = exponent;
    const V size = lanefuse::abs(x);
    const auto is_whole = lanefuse::floor(y) == y;
    const auto is_odd = is_whole && lanefuse::floor(y * 0.5F) != y * 0.5F;
    const V positive = of_positive(size, y);
    const V result = lanefuse::select(is_odd, with_sign_of(x, positive), positive);
    const auto is_one = y == 0.0F || x == 1.0F || (size == 1.0F && lanefuse::abs(y) == +kInfinity);
    const auto is_complex = x < 0.0F && x > -kInfinity && !is_whole;
    return lanefuse::select(is_one, 1.0F, lanefuse::select(is_complex, +kNan, result));
  }

 private:
  /// The power magnifies the logarithm's error up to 128 times, so that is carried in two floats.
  template <class V>
  static LF_FN V of_positive(V x, V y) {
    constexpr float kScale = 2 * std::numbers::log2e_v<float>;
    const Factored<V> parts(x);
    const V f = parts.fraction;
    // log(1 + f) is 2 atanh(s), where s = f / (2 + f).
    const V inverse = 1.0F / (2.0F + f);
    const V s = f * inverse;
    const V s_low = lanefuse::fma(-s, f, lanefuse::fma(-2.0F, s, f)) * inverse;
    const V square = s * s;
    const V series = polynomial(square, kScale / 11, kScale / 9, kScale / 7, kScale / 5, kScale / 3);
    const V lead = s * +kScale;
    const V small = lanefuse::fma(s, +kScale, -lead) +
                    lanefuse::fma(s, 3.85192598e-8F, s_low * lanefuse::fma(square, +kScale, +kScale));
    const V rough = parts.exponent + lead;
    const V rest = lanefuse::fma(s * square, series, parts.exponent - rough + lead + small);
    const V high = rough + rest;
    const V low = rough - high + rest;
    const V product = y * in_log_domain(x, high);
    const V lost = lanefuse::fma(y, low, lanefuse::fma(y, high, -product));
    return exp2_of_sum<V>(product, lanefuse::select(lanefuse::abs(product) < 160.0F, lost, 0.0F));
  }
};

}  // namespace detail

LF_DETAIL_UNARY(log, detail::OfAFloat<detail::Log>)
LF_DETAIL_UNARY(log2, detail::OfAFloat<detail::Log2>)
LF_DETAIL_UNARY(log1p, detail::OfAFloat<detail::Log1p>)
LF_DETAIL_UNARY(exp2, detail::OfAFloat<detail::Exp2>)
LF_DETAIL_UNARY(expm1, detail::OfAFloat<detail::Expm1>)
LF_DETAIL_BINARY(pow, detail::Pow)

}  // namespace lanefuse
