#pragma once

#include <lanefuse/backends/cpu/simd/bf16_lanes.h>
#include <lanefuse/core/math/associative.h>

// The operators and the primitives of core/math, for Lanes. Types mix and promote as C++ scalars do.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A scalar or Lanes of any type, as Lanes<T>.
template <class T, class V>
LF_FN Lanes<T> as_lanes(const V& value) {
  static_assert(!std::same_as<V, double>, "lanefuse: arithmetic is in float; write constants as 0.5f");
  if constexpr (std::same_as<Lane<V>, T>) {
    return value;
  } else {
    return Cast<T>{}.exec(value);
  }
}

template <class A, class B>
concept LaneOperands = (Vector<A> || Vector<B>) && NoPixel<A> && NoPixel<B>;

template <class A, class B>
using Promoted = decltype(std::declval<Lane<A>>() + std::declval<Lane<B>>());

template <class T, class V>
LF_FN auto wrap(const V& raw) {
  if constexpr (std::same_as<V, hn::Mask<Tag<T>>>) {
    return Lanes<bool>(hn::RebindMask(FloatTag{}, raw));
  } else {
    return Lanes<T>(raw);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LF_LANE_OPERATOR(symbol, vectorized, Function)                                          \
  template <class A, class B>                                                                   \
    requires LaneOperands<A, B>                                                                 \
  LF_FN auto operator symbol(const A& a, const B& b) {                                          \
    using T = Promoted<A, B>;                                                                   \
    if constexpr (vectorized) {                                                                 \
      return wrap<T>(hn::Function(as_lanes<T>(a).raw, as_lanes<T>(b).raw));                     \
    } else {                                                                                    \
      return lane_by_lane([](T x, T y) { return x symbol y; }, as_lanes<T>(a), as_lanes<T>(b)); \
    }                                                                                           \
  }
#define LF_LANE_SHIFT(symbol, BySame, ByEach)                                                          \
  template <class A, class B>                                                                          \
    requires LaneOperands<A, B>                                                                        \
  LF_FN auto operator symbol(const A& a, const B& bits) {                                              \
    using T = Promoted<A, int>;                                                                        \
    if constexpr (Word<T> && !Vector<B>) {                                                             \
      return Lanes<T>(hn::BySame(as_lanes<T>(a).raw, static_cast<int>(bits)));                         \
    } else if constexpr (Word<T>) {                                                                    \
      return Lanes<T>(hn::ByEach(as_lanes<T>(a).raw, as_lanes<T>(bits).raw));                          \
    } else {                                                                                           \
      return lane_by_lane([](T x, int y) { return x symbol y; }, as_lanes<T>(a), as_lanes<int>(bits)); \
    }                                                                                                  \
  }
#define LF_LANE_ASSIGNMENT(symbol)                               \
  template <class T, class B>                                    \
  LF_FN Lanes<T>& operator symbol##=(Lanes<T>& a, const B & b) { \
    return a = as_lanes<T>(a symbol b);                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

LF_LANE_OPERATOR(+, Word<T>, Add)
LF_LANE_OPERATOR(-, Word<T>, Sub)
LF_LANE_OPERATOR(*, Word<T>, Mul)
LF_LANE_OPERATOR(/, (std::same_as<T, float>), Div)
LF_LANE_OPERATOR(%, kNever<T>, Mod)
LF_LANE_OPERATOR(&, Word<T>, And)
LF_LANE_OPERATOR(|, Word<T>, Or)
LF_LANE_OPERATOR(^, Word<T>, Xor)
LF_LANE_OPERATOR(==, Word<T>, Eq)
LF_LANE_OPERATOR(<, Word<T>, Lt)
LF_LANE_OPERATOR(<=, Word<T>, Le)
LF_LANE_OPERATOR(>, Word<T>, Gt)
LF_LANE_OPERATOR(>=, Word<T>, Ge)
LF_LANE_SHIFT(<<, ShiftLeftSame, Shl)
LF_LANE_SHIFT(>>, ShiftRightSame, Shr)
LF_LANE_ASSIGNMENT(+)
LF_LANE_ASSIGNMENT(-)
LF_LANE_ASSIGNMENT(*)
LF_LANE_ASSIGNMENT(/)
LF_LANE_ASSIGNMENT(%)
LF_LANE_ASSIGNMENT(&)
LF_LANE_ASSIGNMENT(|)
LF_LANE_ASSIGNMENT(^)
LF_LANE_ASSIGNMENT(<<)
LF_LANE_ASSIGNMENT(>>)

#undef LF_LANE_OPERATOR
#undef LF_LANE_SHIFT
#undef LF_LANE_ASSIGNMENT

template <class T>
LF_FN Lanes<bool> operator!(const Lanes<T>& a) {
  return Lanes<bool>(hn::Not(as_lanes<bool>(a).raw));
}

// Highway's Ne is false for NaN on some targets, where C++'s is true.
template <class A, class B>
  requires LaneOperands<A, B>
LF_FN Lanes<bool> operator!=(const A& a, const B& b) {
  return !(a == b);
}

template <class A, class B>
  requires LaneOperands<A, B>
LF_FN Lanes<bool> operator&&(const A& a, const B& b) {
  return Lanes<bool>(hn::And(as_lanes<bool>(a).raw, as_lanes<bool>(b).raw));
}

template <class A, class B>
  requires LaneOperands<A, B>
LF_FN Lanes<bool> operator||(const A& a, const B& b) {
  return Lanes<bool>(hn::Or(as_lanes<bool>(a).raw, as_lanes<bool>(b).raw));
}

template <class T>
LF_FN auto operator-(const Lanes<T>& a) {
  if constexpr (std::same_as<T, float>) {
    return Lanes<float>(hn::Neg(a.raw));
  } else {
    return 0 - a;
  }
}

template <class T>
LF_FN auto operator+(const Lanes<T>& a) {
  return as_lanes<Promoted<T, int>>(a);
}

template <class T>
LF_FN auto operator~(const Lanes<T>& a) {
  return a ^ -1;
}

template <class Op, class... Values>
LF_FN auto lanewise_exec(const Op& op, const Values&... values) {
  return unpacked(lane_by_lane([&](const auto&... scalars) { return blamed_exec(op, scalars...); },
                               Lanes<Lane<Values>>(values)...));
}

template <class C, class A, class B>
LF_FN auto lanewise_select(const C& condition, const A& a, const B& b) {
  using T = std::common_type_t<Lane<A>, Lane<B>>;
  const Lanes<bool> mask = as_lanes<bool>(condition);
  if constexpr (Word<T>) {
    return Lanes<T>(
        hn::IfThenElse(hn::RebindMask(Tag<T>{}, mask.raw), as_lanes<T>(a).raw, as_lanes<T>(b).raw));
  } else {
    return lane_by_lane([](bool first, T x, T y) { return first ? x : y; }, mask, as_lanes<T>(a),
                        as_lanes<T>(b));
  }
}

LF_FN bool lanewise_any(const Lanes<bool>& mask) { return !hn::AllFalse(FloatTag{}, mask.raw); }

// Only for integers: the instructions for floats treat NaN and zeros in their own ways.
template <class A, class B>
concept IntLanes = LaneOperands<A, B> && std::same_as<Lane<A>, int32_t> && std::same_as<Lane<B>, int32_t>;

template <class A, IntLanes<A> B>
LF_FN Lanes<int32_t> lanewise_min(const A& a, const B& b) {
  return Lanes<int32_t>(hn::Min(as_lanes<int32_t>(a).raw, as_lanes<int32_t>(b).raw));
}

template <class A, IntLanes<A> B>
LF_FN Lanes<int32_t> lanewise_max(const A& a, const B& b) {
  return Lanes<int32_t>(hn::Max(as_lanes<int32_t>(a).raw, as_lanes<int32_t>(b).raw));
}

LF_FN Lanes<float> lanewise_fma(Lanes<float> a, Lanes<float> b, Lanes<float> c) {
  if constexpr (kIsSse4) {
    return lane_by_lane([](float x, float y, float z) { return std::fma(x, y, z); }, a, b, c);
  } else {
    return Lanes<float>(hn::MulAdd(a.raw, b.raw, c.raw));
  }
}

template <class Op>
LF_FN Lanes<float> lanewise_extreme(EitherZero<Op> /*op*/, Lanes<float> a, Lanes<float> b) {
  const auto of_numbers = std::same_as<Op, Max<float>> ? hn::Max(a.raw, b.raw) : hn::Min(a.raw, b.raw);
  const auto has_nan = hn::IsEitherNaN(a.raw, b.raw);
  // Before AVX-512 a mask is a vector, whose ones are a NaN.
  return Lanes<float>(kLanes < 16 ? hn::Or(of_numbers, hn::VecFromMask(FloatTag{}, has_nan))
                                  : hn::IfThenElse(has_nan, hn::NaN(FloatTag{}), of_numbers));
}

#if HWY_ARCH_X86
/// x86's instructions give their second operand if either is NaN.
LF_FN Lanes<float> lanewise_at_least(Lanes<float> x, Lanes<float> lowest) {
  return Lanes<float>(hn::Max(lowest.raw, x.raw));
}

LF_FN Lanes<float> lanewise_at_most(Lanes<float> x, Lanes<float> highest) {
  return Lanes<float>(hn::Min(highest.raw, x.raw));
}
#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
/// x * 2^n, rounded once.
LF_FN Lanes<float> lanewise_scale(Lanes<float> x, Lanes<float> n) {
  return Lanes<float>(hn::Vec<FloatTag>{_mm512_maskz_scalef_ps(0xffff, x.raw.raw, n.raw.raw)});
}
#endif

template <Toward kToward>
LF_FN Lanes<float> lanewise_whole(ToWhole<kToward> /*op*/, Lanes<float> x) {
  return Lanes<float>(kToward == Toward::kBelow   ? hn::Floor(x.raw)
                      : kToward == Toward::kAbove ? hn::Ceil(x.raw)
                                                  : hn::Round(x.raw));
}

LF_FN Lanes<uint32_t> lanewise_high_product(Lanes<uint32_t> a, Lanes<uint32_t> b) {
  const Tag<uint32_t> words;
  return Lanes<uint32_t>(hn::OddEven(hn::BitCast(words, hn::MulOdd(a.raw, b.raw)),
                                     hn::DupOdd(hn::BitCast(words, hn::MulEven(a.raw, b.raw)))));
}

LF_FN Lanes<float> lanewise_sqrt(Lanes<float> x) { return Lanes<float>(hn::Sqrt(x.raw)); }

template <class To, class From>
LF_FN Lanes<To> lanewise_bit_cast(std::type_identity<To> /*to*/, const Lanes<From>& x) {
  if constexpr (Native<To> && Native<From> && sizeof(To) == sizeof(From)) {
    return Lanes<To>(hn::BitCast(Tag<To>{}, x.raw));
  } else {
    return lane_by_lane([](From value) { return std::bit_cast<To>(value); }, x);
  }
}

template <class T>
concept HasHalfInstructions = std::same_as<T, fp16> && !kIsSse4;

template <class From>
LF_FN Lanes<Widened<From>> widen(const Lanes<From>& x) {
  if constexpr (HasHalfInstructions<From>) {
    auto floats = hn::PromoteTo(FloatTag{}, hn::BitCast(hn::Rebind<hwy::float16_t, FloatTag>{}, x.raw));
    // Or clang moves a select(x < 0, 0, x) to before the conversion, and on the way turns -0 into 0.
#if defined(__clang__) && defined(__aarch64__)
    asm("" : "+w"(floats.raw));
#elif defined(__clang__)
    asm("" : "+v"(floats.raw));
#endif
    return Lanes<float>(floats);
  } else if constexpr (requires { lanewise_widen(x); }) {
    return lanewise_widen(x);
  } else if constexpr (NarrowFloat<From>) {
    return From::Format::decode(Lanes<uint32_t>(hn::PromoteTo(Tag<uint32_t>{}, x.raw)));
  } else {
    return Lanes<int32_t>(hn::PromoteTo(Tag<int32_t>{}, x.raw));
  }
}

template <NarrowFloat To>
LF_FN Lanes<To> round_to_narrow_float(Lanes<float> x) {
  if constexpr (HasHalfInstructions<To>) {
    return Lanes<To>(hn::BitCast(Tag<To>{}, hn::DemoteTo(hn::Rebind<hwy::float16_t, FloatTag>{}, x.raw)));
  } else if constexpr (requires { lanewise_round(std::type_identity<To>{}, x); }) {
    return lanewise_round(std::type_identity<To>{}, x);
  } else {
    return Lanes<To>(hn::TruncateTo(Tag<To>{}, To::Format::encode(x).raw));
  }
}

template <class To, class From>
LF_FN Lanes<To> lanewise_cast(std::type_identity<To> /*to*/, const Lanes<From>& x) {
  constexpr bool kFromFloat = std::same_as<From, float>;
  if constexpr (Native<From> && !Word<From>) {
    return as_lanes<To>(widen(x));
  } else if constexpr (NarrowFloat<To>) {
    return round_to_narrow_float<To>(as_lanes<float>(x));
  } else if constexpr (std::same_as<From, bool> && Word<To>) {
    return lanewise_select(x, To{1}, To{0});
  } else if constexpr (Word<From> && std::same_as<To, bool>) {
    return x != From{0};
  } else if constexpr (Word<From> && std::same_as<To, float>) {
    return Lanes<To>(hn::ConvertTo(FloatTag{}, x.raw));
  } else if constexpr (kFromFloat && std::same_as<To, int32_t>) {
    return Lanes<To>(hn::ConvertTo(Tag<To>{}, hn::IfThenZeroElse(hn::IsNaN(x.raw), x.raw)));
  } else if constexpr (kFromFloat && SmallInteger<To>) {
    return Lanes<To>(hn::DemoteTo(Tag<To>{}, as_lanes<int32_t>(x).raw));
  } else if constexpr (Word<From> && !kFromFloat && Word<To>) {
    return lanefuse::bit_cast<To>(x);
  } else if constexpr (Word<From> && SmallInteger<To>) {
    return Lanes<To>(
        hn::BitCast(Tag<To>{}, hn::TruncateTo(Tag<std::make_unsigned_t<To>>{}, as_lanes<uint32_t>(x).raw)));
  } else {
    return lane_by_lane([](From value) { return Cast<To>{}.exec(value); }, x);
  }
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
