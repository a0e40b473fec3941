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

/// A query's greatest score weighs 2 to this power. All its weights then add up to less than a half, so that
/// no sum of values overflows. Sums of fp16 never do, but its small weights would leave its range.
template <class T>
LF_FN int top_power(int32_t keys) {
  if constexpr (std::same_as<T, fp16>) return 15;
  return 125 - (std::bit_cast<int32_t>(static_cast<float>(keys | 1)) >> 23);
}

LF_FN float two_to(int power) { return std::bit_cast<float>((127 + power) << 23); }

template <class V>
LF_FN V greater_score(V a, V b) {
  return EitherZero<Max<float>>{}.exec(a, b);
}

/// Its exponential is still a normal float.
inline constexpr float kLeastPower = -86.0F;

/// e^(below_top · rate).
template <class V>
LF_FN V decay(V below_top, float rate, float least_power = kLeastPower) {
  const V power = below_top * rate;
  return lanefuse::select(power < least_power, 0.0F, QuickExp{}.exec(power));
}

/// That times 2^top_power, as the weight of a value of type T, to which it is still to be rounded.
template <class T, class V>
LF_FN V key_weight(V below_top, float rate, int top_power) {
  const auto power = static_cast<float>(top_power);
  if constexpr (HalfFloat<T>) {
    constexpr float kShift = kIntegerShift * kHalfPowerStep;
    const V shifted = lanefuse::fma(below_top, rate * std::numbers::log2e_v<float>, kShift + power);
    return Exp2ForHalves{}.exec(shifted - float{kShift});
  } else {
    return decay(below_top, rate, kLeastPower - power * std::numbers::ln2_v<float>) * two_to(top_power);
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
  [[nodiscard]] LF_FN float last_factor(float sink, float rate, int top_power) const {
    RunningSoftmax all{top * rate, total};
    const float kept = all.join({sink, two_to(top_power)}, 1).own;
    return all.is_spoilt() ? +kNan : all.total == 0 ? 0 : kept * ModerateReciprocal{}.exec(all.total);
  }
};

/// It is still to be rounded to T. A zero comes out as +0, since its sign would tell which hidden keys were
/// visited.
template <class T, class V>
LF_FN V attention_result(V sum, float last_factor) {
  const V mean = lanefuse::fma(sum, last_factor, 0.0F);
  if constexpr (std::same_as<T, float>) {  // Roundings may take a mean of the greatest floats past them.
    constexpr float kGreatest = std::numeric_limits<float>::max();
    return lanefuse::select(lanefuse::abs(sum) < +kInfinity, at_most(at_least(mean, -kGreatest), kGreatest),
                            mean);
  } else {
    return mean;
  }
}

}  // namespace lanefuse::detail
