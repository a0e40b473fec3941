#pragma once

#include <lanefuse/backends/cpu/reduce/lane_tree.h>
#include <lanefuse/core/execution_model/attention/plan.h>

// From one row's products with a block of keys to their weights. Keys lie along the lanes.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Each vector of a row goes through `changed(x, vector)`. There is room for whole ones.
LF_FN void change_row(float* row, int size, const auto& changed) {
  for (int x = 0; x < size; x += kLanes) changed(x, Lanes<float>::load(row + x)).store(row + x);
}

struct ScoreRow {
  float* scores;
  KeyRange held;  ///< The keys that it has a product for. There is a multiple of kWeightChains.
  KeyRange seen;  ///< Those of them that are in the query's range.
  Query query;

  [[nodiscard]] LF_FN int count() const { return held.end - held.begin; }
};

/// A user's steps without their types, so that all share the code that multiplies. A function is null if it
/// would do nothing.
struct ErasedSteps {
  const void* steps;
  void (*apply)(const void* steps, const ScoreRow& row);
  bool (*sees_any)(const void* steps, Query query, KeyRange keys);
  float (*apply_to_one)(const void* steps, float score, Query query, int32_t key);

  [[nodiscard]] float applied(float score, Query query, int32_t key) const {
    return apply_to_one(steps, score, query, key);
  }
};

/// The positions from `first` on. Those out of range repeat an end, so that a step can look up any of them.
LF_FN Lanes<int32_t> keys_from(int32_t first, KeyRange range) {
  return lanefuse::clamp(lane_numbers() + first, range.begin, range.end - 1);
}

template <TF kFusion>
LF_FN auto on_lanes(const auto& function, const auto&... lanes) {
  if constexpr (kFusion == TF::ENABLED) {
    return function(lanes...);
  } else {
    return lane_by_lane(function, lanes...);
  }
}

template <class Steps>
LANEFUSE_DETAIL_FLATTEN void apply_steps(const void* steps, const ScoreRow& row) {
  const Steps own = *static_cast<const Steps*>(steps);
  change_row(row.scores, row.count(), [&](int x, Lanes<float> scores) {
    return on_lanes<Steps::kThreadFusion>(
        [&](auto score, auto key) { return own.applied(score, row.query, key); }, scores,
        keys_from(row.held.begin + x, row.seen));
  });
}

template <class Steps>
LANEFUSE_DETAIL_FLATTEN bool sees_any(const void* steps, Query query, KeyRange keys) {
  const auto sees = [&](auto key) { return static_cast<const Steps*>(steps)->sees(query, key); };
  for (int32_t first = keys.begin; first < keys.end; first += kLanes) {
    if (any_lane(on_lanes<Steps::kThreadFusion>(sees, keys_from(first, keys)))) return true;
  }
  return false;
}

template <class Steps>
ErasedSteps erased(const Steps& steps) {
  return {&steps, Steps::kAreNone ? nullptr : apply_steps<Steps>, Steps::kMask ? sees_any<Steps> : nullptr,
          [](const void* own, float score, Query query, int32_t key) {
            return static_cast<const Steps*>(own)->applied(score, query, key);
          }};
}

/// Turns the products into scores, and gives the greatest.
LF_FN float finish_scores(const ScoreRow row, const ScoreScale scale, const ErasedSteps& steps) {
  const int count = row.count();
  if (scale.scale != 1)
    change_row(row.scores, count, [&](int /*x*/, Lanes<float> products) { return products * scale.scale; });
  if (scale.cap > 0)
    change_row(row.scores, count, [&](int /*x*/, Lanes<float> scores) { return scale.capped(scores); });
  if (steps.apply != nullptr && !row.seen.is_empty()) steps.apply(steps.steps, row);
  std::fill(row.scores, row.scores + (row.seen.begin - row.held.begin), -kInfinity);
  std::fill(row.scores + (row.seen.end - row.held.begin), row.scores + count, -kInfinity);
  Lanes<float> top = -kInfinity;
  for (int x = 0; x < count; x += 2 * kLanes) {
    top = greater_score(
        top, greater_score(Lanes<float>::load(row.scores + x), Lanes<float>::load(row.scores + x + kLanes)));
  }
  return LaneTree::node(EitherZero<Max<float>>{}, top);
}

/// The sum of a segment's weights so far.
class WeightChains {
 public:
  /// Scales it by `factor`, and adds and stores the weights of `count` scores, for values of type T.
  template <class T, class Weight>
  LF_FN void add(const RunningSoftmax softmax, float rate, float factor, const float* scores, int count,
                 Weight* weights) {
    with_indices<kVectors>([&](auto... i) {
      std::array<Lanes<float>, kVectors> chains{chain(i) * factor...};
      const auto add = [&](int x, int vector) {
        const auto weight = lanefuse::cast<Weight>(
            key_weight<T>(softmax.below_top(Lanes<float>::load(scores + x + vector * kLanes)), rate));
        weight.store(weights + x + vector * kLanes);
        chains[vector] += lanefuse::cast<float>(weight);
      };
      for (int x = 0; x < count; x += 2 * kWeightChains) {
        (add(x, i), ...);
        (add(x + kWeightChains, i), ...);
      }
      (chains[i].store(&sums_[i * kLanes]), ...);
    });
  }

  [[nodiscard]] LF_FN float total() const {
    return node_of<kVectors>(Sum<float>{},
                             [&](int vector) { return LaneTree::node(Sum<float>{}, chain(vector)); });
  }

 private:
  static constexpr int kVectors = kWeightChains / kLanes;

  [[nodiscard]] LF_FN Lanes<float> chain(size_t vector) const {
    return Lanes<float>::load(&sums_[vector * kLanes]);
  }

  std::array<float, kWeightChains> sums_{};
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
