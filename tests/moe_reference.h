#pragma once

#include "reference.h"

// The mixture-of-experts ops in plain float64 loops.

namespace reference {

struct Routing {
  Values weights;
  Values ids;
};

/// What makes a router choose other experts than those with the greatest logits.
struct Steering {
  Values bias{};
  size_t groups = 1;
  size_t top_groups = 1;
};

/// The places of `keys`, from that of the greatest down. NaN is greater than all, and a tie goes to the
/// first.
inline std::vector<size_t> ranking(const Values& keys) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  const auto beats = [&](size_t a, size_t b) { return !std::isnan(keys[b]) && !(keys[a] <= keys[b]); };
  std::ranges::sort(order, [&](size_t a, size_t b) { return beats(a, b) || (!beats(b, a) && a < b); });
  return order;
}

/// The experts that one token may choose, best first.
inline std::vector<size_t> candidates(const Values& keys, const Steering& steering) {
  std::vector<size_t> order = ranking(keys);
  const size_t length = keys.size() / steering.groups;
  Values scores(steering.groups);
  std::vector<int> terms_left(steering.groups, steering.bias.empty() ? 1 : 2);
  for (const size_t id : order) scores[id / length] += terms_left[id / length]-- > 0 ? keys[id] : 0;
  std::vector<size_t> kept = ranking(scores);
  kept.resize(steering.top_groups);
  std::erase_if(order, [&](size_t id) { return std::ranges::count(kept, id / length) == 0; });
  return order;
}

inline Routing top_k(const Values& logits, size_t experts, size_t k, bool sigmoid, bool renormalize,
                     const Steering& steering = {}) {
  Routing routing;
  for (size_t row = 0; row < logits.size(); row += experts) {
    Values logit(&logits[row], &logits[row] + experts);
    Values keys = logit;
    // In the limit, infinite logits share the weight.
    for (double& value : logit) value = std::clamp(value, -1e300, 1e300);
    const auto scores = [&](Values logits_in_play) {
      if (!sigmoid) return softmax(logits_in_play, logits_in_play.size());
      for (double& value : logits_in_play) value = 1 / (1 + std::exp(-value));
      return logits_in_play;
    };
    const Values all = scores(logit);
    for (size_t id = 0; id < steering.bias.size(); ++id) keys[id] = all[id] + steering.bias[id];
    std::vector<size_t> order = candidates(keys, steering);
    order.resize(k);
    Values weights;
    for (const size_t id : order) weights.push_back(renormalize ? logit[id] : all[id]);
    if (renormalize) {
      weights = scores(weights);
      const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
      for (double& weight : weights) weight = total == 0 ? 1 / static_cast<double>(k) : weight / total;
    }
    if (std::isnan(keys[order[0]])) std::ranges::fill(weights, kNan);
    routing.ids.insert(routing.ids.end(), order.begin(), order.end());
    routing.weights.insert(routing.weights.end(), weights.begin(), weights.end());
  }
  return routing;
}

struct Permutation {
  Values rows;
  Values bounds{0};
  Values sizes;
  Values fwd_idx;
};

/// `experts` holds each pair's local expert; a pair with any other value is skipped.
inline Permutation permute(const Values& hidden, size_t width, const Values& experts, size_t k,
                           int expert_count) {
  Permutation result{
      .rows = Values(experts.size() * width), .sizes = {}, .fwd_idx = Values(experts.size(), -1)};
  size_t used = 0;
  for (int expert = 0; expert < expert_count; ++expert) {
    for (size_t pair = 0; pair < experts.size(); ++pair) {
      if (experts[pair] != expert) continue;
      std::copy_n(hidden.data() + pair / k * width, width, result.rows.data() + used * width);
      result.fwd_idx[pair] = static_cast<double>(used++);
    }
    result.sizes.push_back(static_cast<double>(used) - result.bounds.back());
    result.bounds.push_back(static_cast<double>(used));
  }
  return result;
}

inline Values unpermute(const Values& rows, size_t width, const Values& fwd_idx, const Values& weights,
                        size_t k, double scale = 1) {
  Values out(fwd_idx.size() / k * width);
  for (size_t pair = 0; pair < fwd_idx.size(); ++pair) {
    if (fwd_idx[pair] < 0) continue;
    const double* const row = rows.data() + static_cast<size_t>(fwd_idx[pair]) * width;
    for (size_t i = 0; i < width; ++i) out[pair / k * width + i] += scale * weights[pair] * row[i];
  }
  return out;
}

/// Matrices of [height, depth], whose elements repeat after `values.size()`. That spares a large model's
/// memory.
struct Matrices {
  Values values;
  size_t height;
  size_t depth;

  /// A row of `depth` values times the transpose of one matrix.
  [[nodiscard]] Values project(const double* row, size_t matrix) const {
    Values sums(height);
    size_t at = values.empty() ? 0 : matrix * height * depth % values.size();
    for (double& sum : sums) {
      for (size_t k = 0; k < depth; ++k) {
        sum += row[k] * values[at];
        if (++at == values.size()) at = 0;
      }
    }
    return sums;
  }
};

inline Values grouped_gemm(const Values& rows, size_t count, const Matrices& weights, const Values& sizes,
                           const Values& offsets) {
  Values out(count * weights.height);
  for (size_t group = 0; group < sizes.size(); ++group) {
    for (auto y = static_cast<size_t>(offsets[group]); y < static_cast<size_t>(offsets[group] + sizes[group]);
         ++y)
      std::ranges::copy(weights.project(rows.data() + y * weights.depth, group),
                        out.data() + y * weights.height);
  }
  return out;
}

struct Experts {
  Matrices gate_up;
  Matrices down;
  double (*activation)(double) = silu;

  /// One token's weighted sum. Negative ids are skipped.
  [[nodiscard]] Values combine(const double* hidden, const Routing& routing, size_t token, size_t k) const {
    Values out(down.height);
    for (size_t pair = token * k; pair < (token + 1) * k; ++pair) {
      if (routing.ids[pair] < 0) continue;
      const auto expert = static_cast<size_t>(routing.ids[pair]);
      const Values activated = gated(gate_up.project(hidden, expert), down.depth, activation);
      const Values result = down.project(activated.data(), expert);
      for (size_t x = 0; x < out.size(); ++x) out[x] += routing.weights[pair] * result[x];
    }
    return out;
  }
};

}  // namespace reference
