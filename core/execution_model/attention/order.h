#pragma once

#include <lanefuse/core/math/associative.h>

// The order of attention's sums, which docs/attention.md describes. A key's position alone gives its block
// and its segment. A hidden key weighs exactly 0, so it makes no difference whether it is visited.

namespace lanefuse::detail {

/// The greatest score is brought up to date once for each block.
inline constexpr int kKeyBlock = 128;

/// Each segment has a softmax of its own, and they are joined in ascending order.
inline constexpr int kKeySegment = 4 * kKeyBlock;

/// So many chains take a block's weights in turns, and the one tree adds up the chains.
inline constexpr int kWeightChains = 16;

/// The weight of the greatest score. From 1, small weights would leave the range of fp16.
template <class T>
inline constexpr float kTopWeight = std::same_as<T, fp16> ? 0x1p15F : 1.0F;

template <class V>
LF_FN V greater_score(V a, V b) {
  return EitherZero<Max<float>>{}.exec(a, b);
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

  template <class T, class V>
  [[nodiscard]] LF_FN V weight(V score) const {
    return decay(score) * +kTopWeight<T>;
  }

  /// Before a block with this greatest score. It gives the factor for what has been summed so far.
  LF_FN float raise_to(float score) {
    const float before = top;
    top = greater_score(top, score);
    const float factor = decay(before);
    total *= factor;
    return factor;
  }

  LF_FN Blend join(const RunningSoftmax& later) {
    const float before = top;
    top = greater_score(top, later.top);
    const Blend blend{decay(before), decay(later.top)};
    total = blend(total, later.total);
    return blend;
  }

  /// A score of NaN or +∞ makes the result NaN, whatever the weights and the total have become.
  [[nodiscard]] LF_FN bool is_spoilt() const { return !(top < +kInfinity); }

  /// What turns the weighted sum into the result. A sink of −∞ is none.
  template <class T>
  [[nodiscard]] LF_FN float last_factor(float sink) const {
    RunningSoftmax all = *this;
    const float kept = all.join({sink, +kTopWeight<T>}).own;
    return all.is_spoilt() ? +kNan : all.total == 0 ? 0 : kept / all.total;
  }

 private:
  template <class V>
  [[nodiscard]] LF_FN V decay(V score) const {
    const V below = score - (top == -kInfinity ? 0.0F : top);
    return lanefuse::select(below < -86.0F, 0.0F, QuickExp{}.exec(below));
  }
};

/// A zero comes out as +0, since its sign would tell which hidden keys were visited.
template <class T, class V>
LF_FN auto attention_result(V sum, float last_factor) {
  return lanefuse::cast<T>(sum * last_factor + 0.0F);
}

}  // namespace lanefuse::detail
