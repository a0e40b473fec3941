#pragma once

#include <limits>

#include <lanefuse/core/math/functions.h>

namespace lanefuse {

/// Confines a top_k to the `kept` best of a row's `runs` equal runs of columns. A tie goes to the earlier
/// run. Columns that are left over at the end are always in play.
struct BestRuns {
  int runs = 1;
  int kept = 1;
  bool sums_two = false;  ///< A run counts as the sum of its two greatest values, and not as its greatest.
};

namespace detail {

/// Maps floats to integers in the order that top_k uses: NaN above all, and both zeros alike.
struct Rank {
  static constexpr int32_t kBelowAll = std::numeric_limits<int32_t>::min();

  template <class V>
  [[nodiscard]] LF_FN auto exec(V x) const {
    return lanefuse::select(lanefuse::is_nan(x), int32_t{kOfNan},
                            flip_negatives(lanefuse::bit_cast<int32_t>(x + 0.0F)));
  }

  static LF_FN float value_of(int32_t rank) { return lanefuse::bit_cast<float>(flip_negatives(rank)); }

 private:
  static constexpr int32_t kOfNan = 0x7fc00000;

  template <class V>
  static LF_FN V flip_negatives(V bits) {
    return bits ^ ((bits >> 31) & 0x7fffffff);
  }
};

/// The BestRuns of a top_k that has none. As a type, it leaves no code in the kernel.
struct AllColumns {};

/// A BestRuns, made to fit a row.
class RunFilter {
 public:
  LF_FN RunFilter(const BestRuns& wanted, int row_length)
      : runs_(lanefuse::max(1, lanefuse::min(wanted.runs, row_length))),
        kept_(lanefuse::max(0, lanefuse::min(wanted.kept, runs_))),
        length_(row_length / runs_),
        sums_two_(wanted.sums_two && length_ > 1) {}

  [[nodiscard]] LF_FN int dropped_columns() const { return (runs_ - kept_) * length_; }

  /// Sets the dropped columns' ranks to kBelowAll. `rank(column)` and `score(run)` refer to memory that
  /// `workers` share, and `join()` waits for them all.
  template <class RankAt, class ScoreAt, class Join>
  LF_FN void apply(int worker, int workers, const RankAt& rank, const ScoreAt& score,
                   const Join& join) const {
    for (int run = worker; run < runs_; run += workers) {
      int32_t best = Rank::kBelowAll;
      int32_t second = Rank::kBelowAll;
      for_each_column(run, worker, [&](int column) {
        second = lanefuse::max(second, lanefuse::min(best, rank(column)));
        best = lanefuse::max(best, rank(column));
      });
      score(run) = sums_two_ ? Rank{}.exec(Rank::value_of(best) + Rank::value_of(second)) : best;
    }
    join();
    for (int run = worker; run < runs_; run += workers) {
      int better = 0;
      for (int other = 0; other < runs_; ++other)
        better += static_cast<int>(score(other) > score(run) - static_cast<int>(other < run));
      if (better >= kept_) for_each_column(run, worker, [&](int column) { rank(column) = Rank::kBelowAll; });
    }
  }

 private:
  /// Each worker starts elsewhere in its run, which keeps them in different banks of a GPU's shared memory.
  LF_FN void for_each_column(int run, int worker, const auto& visit) const {
    const int start = worker < length_ ? worker : 0;
    for (int i = start; i < start + length_; ++i) visit(run * length_ + (i < length_ ? i : i - length_));
  }

  int runs_;
  int kept_;
  int length_;
  bool sums_two_;
};

}  // namespace detail
}  // namespace lanefuse
