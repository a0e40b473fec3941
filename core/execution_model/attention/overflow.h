#pragma once

#include <lanefuse/core/execution_model/attention/plan.h>

// A mean of values is never larger than they are, but their weighted sum may leave float's range. Smaller
// weights would cost tiny values their digits, so such a row is worked out again in doubles.

namespace lanefuse::detail {

/// Sums of fp16 are out of range only where a value is not finite.
template <class T>
inline constexpr bool kMayOverflow = !std::same_as<T, fp16>;

/// For a task of one row whose sums are out of range. All kLanes of a team call this. The team has lane(),
/// from_lane(value, lane) and root(op, value). No result depends on its size.
template <int kLanes, class T>
LF_FN void redo_in_doubles(const auto& team, const AttentionTask& task, const AttentionOperands<T>& operands,
                           const auto& steps) {
  const AttentionBatch& batch = *task.batch;
  const ScoreScale& scale = operands.scale;
  const Query query = task.query(0);
  const KeyRange seen = batch.seen_from(task.sequence, query.position);
  const auto row_of = [&](const Heads<const T>& heads, int32_t key) {
    const KeyPlace place = batch.place_of(task.index, task.sequence, key);
    return batch.exists(place) ? heads.row(place.page, place.slot, task.kv_head) : nullptr;
  };
  const auto element = [](const Heads<const T>& heads, const T* row, int x) -> double {
    return row != nullptr ? lanefuse::cast<float>(row[x * heads.column_pitch]) : +kNan;
  };
  const auto score_of = [&](int32_t key) {
    if (!seen.has(key)) return -kInfinity;
    const T* const q = task.row_in(operands.q, query);
    const T* const k = row_of(operands.k, key);
    double product = 0;
    for (int x = 0; x < batch.size; ++x) product += element(operands.q, q, x) * element(operands.k, k, x);
    const float score = static_cast<float>(product) * scale.scale;
    return steps.applied(scale.cap > 0 ? scale.capped(score) : score, query, key);
  };

  RunningSoftmax softmax;
  for (int32_t key = seen.begin + team.lane(); key < seen.end; key += kLanes)
    softmax.top = greater_score(softmax.top, score_of(key));
  softmax.top = team.root(EitherZero<Max<float>>{}, softmax.top);

  std::array<double, kMaxHeadSize / kLanes> sums{};
  const auto for_own_columns = [&](const auto& visit) {
    for (int i = 0; i < kMaxHeadSize / kLanes; ++i) {
      if (const int x = i * kLanes + team.lane(); x < batch.size) visit(x, sums[i]);
    }
  };
  double total = 0;
  for (int32_t first = seen.begin; first < seen.end; first += kLanes) {
    const float own = score_of(first + team.lane());
    for (int32_t key = first; key < first + kLanes && key < seen.end; ++key) {
      const float score = team.from_lane(own, key - first);
      if (score == -kInfinity) continue;
      const double weight = lanefuse::exp(softmax.below_top(score) * scale.rate);
      const T* const v = row_of(operands.v, key);
      total += weight;
      for_own_columns([&](int x, double& sum) { sum += weight * element(operands.v, v, x); });
    }
  }
  softmax.total = static_cast<float>(total);

  const double factor = task.last_factor(operands, query, softmax);
  T* const out = task.row_in(operands.out, query);
  for_own_columns([&](int x, double sum) {
    // The factor's rounding may take a mean of the greatest floats past them.
    constexpr double kGreatest = std::numeric_limits<float>::max();
    const double mean = std::isinf(sum) ? sum * factor : std::clamp(sum * factor, -kGreatest, +kGreatest);
    out[x * operands.out.column_pitch] = lanefuse::cast<T>(static_cast<float>(mean));
  });
}

}  // namespace lanefuse::detail
