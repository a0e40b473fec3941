#pragma once

#include <lanefuse/core/math/associative.h>

// The order of attention's sums, which docs/attention.md describes. A key's position alone gives its block
// and its segment. A hidden key weighs exactly 0, so it makes no difference whether it is visited.

namespace lanefuse::detail {

/// The greatest score is brought up to date once for each block.
inline constexpr int kKeyBlock = 128;

/// Each segment has a softmax of its own, and they are joined in ascending order.
inline constexpr int kKeySegment = 4 * kKeyBlock;

/// So many chains take a segment's weights in turns, and at its end the one tree adds up the chains.
inline constexpr int kWeightChains = 16;

/// The greatest score weighs 2 to this power. From 1, small weights would leave the range of fp16.
template <class T>
inline constexpr int kTopPower = std::same_as<T, fp16> ? 15 : 0;

template <class V>
LF_FN V greater_score(V a, V b) {
  return EitherZero<Max<float>>{}.exec(a, b);
}

/// e^(below_top · rate).
template <class V>
LF_FN V decay(V below_top, float rate) {
  const V power = below_top * rate;
  return lanefuse::select(power < -86.0F, 0.0F, QuickExp{}.exec(power));
}

/// That, as the weight of a value of type T, to which it is still to be rounded.
template <class T, class V>
LF_FN V key_weight(V below_top, float rate) {
  if constexpr (HalfFloat<T>) {
    constexpr float kShift = kIntegerShift * kHalfPowerStep;
    const V shifted = lanefuse::fma(below_top, rate * std::numbers::log2e_v<float>, kShift + kTopPower<T>);
    return Exp2ForHalves{}.exec(shifted - float{kShift});
  } else {
    return decay(below_top, rate);
  }
}

/// A query's softmax, over the keys that it has met.
struct RunningSoftmax {
  float top = -kInfinity;
  float total = 0;

  /// How two weighted sums of values become one.
  struct Blend {
    float own;
    float other;

    template <class V>
    LF_FN V operator()(V a, V b) const {
      return lanefuse::fma(a, own, b * other);
    }
  };

  template <class V>
  [[nodiscard]] LF_FN V below_top(V score) const {
    return score - (top == -kInfinity ? 0.0F : top);
  }

  /// Before a block with this greatest score. It gives the factor for what has been summed so far.
  LF_FN float raise_to(float score, float rate) {
    const float before = top;
    top = greater_score(top, score);
    return decay(below_top(before), rate);
  }

  LF_FN Blend join(const RunningSoftmax& later, float rate) {
    const float before = top;
    top = greater_score(top, later.top);
    const Blend blend{decay(below_top(before), rate), decay(below_top(later.top), rate)};
    total = blend(total, later.total);
    return blend;
  }

  /// A score of NaN or +∞ makes the result NaN, whatever the weights and the total have become.
  [[nodiscard]] LF_FN bool is_spoilt() const { return !(top < +kInfinity); }

  /// What turns the weighted sum into the result. A sink of −∞ is none.
  template <class T>
  [[nodiscard]] LF_FN float last_factor(float sink, float rate) const {
    RunningSoftmax all{top * rate, total};
    const float kept = all.join({sink, 1 << kTopPower<T>}, 1).own;
    return all.is_spoilt() ? +kNan : all.total == 0 ? 0 : kept * ModerateReciprocal{}.exec(all.total);
  }
};

/// Whether a weighted sum gives its result by last_factor(). One that doesn't is huge or NaN.
LF_FN bool is_usable_sum(float sum) { return lanefuse::abs(sum) < 0x1p127F; }

/// A zero comes out as +0, since its sign would tell which hidden keys were visited.
template <class T, class V>
LF_FN auto attention_result(V sum, float last_factor) {
  return lanefuse::cast<T>(lanefuse::fma(sum, last_factor, 0.0F));
}

}  // namespace lanefuse::detail
