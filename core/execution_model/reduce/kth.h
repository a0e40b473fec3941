#pragma once

#include <lanefuse/core/execution_model/reduce/ranking.h>
#include <lanefuse/core/math/associative.h>

// Selection in a row of any length. Each reduction counts the keys that reach four pivots, which cuts the
// range that holds the answer to a fifth.

namespace lanefuse::detail {

/// Stands for the place of the last of some keys, however many there are.
inline constexpr int32_t kLastPlace = INT32_MAX;

struct KthKey {
  int32_t key;
  int32_t place_among_ties;
};

/// The greatest key from `low` to `high`, and the least with its bits inverted.
struct EndsWithin {
  int32_t low;
  int32_t high;

  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 2> exec(V key) const {
    return {lanefuse::select(key <= high, key, +Rank::kBelowAll),
            lanefuse::select(key >= low, ~key, +Rank::kBelowAll)};
  }
};

struct Reaches {
  Pixel<int32_t, 4> pivots;

  template <NoPixel V>
  [[nodiscard]] LF_FN Pixel<V, 4> exec(V key) const {
    return generate_pixel<4>([&](int i) -> V { return lanefuse::select(key >= pivots[i], 1, 0); });
  }
};

/// Above `low` and up to `high`. Even steps in value suit most data; even steps in rank end any search.
LF_FN Pixel<int32_t, 4> pivots_between(int32_t low, int32_t high, bool by_value) {
  const float span = Rank::value_of(high) - Rank::value_of(low);
  const uint32_t step = (static_cast<uint32_t>(high) - static_cast<uint32_t>(low)) / 5 + 1;
  return generate_pixel<4>([&](int i) {
    const int64_t pivot = by_value && span < kInfinity
                              ? Rank{}.exec(Rank::value_of(low) + span * (0.2F * static_cast<float>(i + 1)))
                              : low + int64_t{step} * (i + 1);
    return static_cast<int32_t>(lanefuse::clamp(pivot, int64_t{low} + 1, int64_t{high}));
  });
}

/// The k-th greatest of a row's ranks.
LF_FN KthKey kth_rank(auto& row, const auto& keys, int32_t k) {
  constexpr int kRoundsByValue = 8;
  int32_t low = Rank::kBelowAll + 1;
  int32_t high = INT32_MAX;
  int32_t from_low = kLastPlace;  // How many keys are at least `low`,
  int32_t past_high = 0;          // and how many are above `high`.
  bool is_loose = true;
  for (int round = 0;; ++round) {
    if (is_loose || from_low == k) {  // Ties would keep a loose range from ever thinning out.
      const auto ends = row.reduce(Max<Pixel<int32_t, 2>>{}, lanefuse::apply(EndsWithin{low, high}, keys));
      high = ends[0];
      low = ~ends[1];
    }
    if (from_low == k) return {low, kLastPlace};
    if (low == high) return {low, k - past_high};
    const auto pivots = pivots_between(low, high, round < kRoundsByValue);
    const auto counts = row.sum(lanefuse::apply(Reaches{pivots}, keys));
    const int32_t in_range = from_low - past_high;
    for (int i = 0; i < 4; ++i) {
      if (counts[i] >= k) {
        low = pivots[i];
        from_low = counts[i];
      } else if (pivots[i] <= high) {
        high = pivots[i] - 1;
        past_high = counts[i];
      }
    }
    is_loose = from_low - past_high == in_range;
  }
}

}  // namespace lanefuse::detail
