#pragma once

#include <bitset>
#include <optional>

#include <lanefuse/backends/cpu/attention/key_block.h>
#include <lanefuse/backends/cpu/attention/scores.h>
#include <lanefuse/backends/cpu/gemm/fma_unit.h>
#include <lanefuse/backends/cpu/gemm/tile_sums.h>
#include <lanefuse/core/execution_model/attention/overflow.h>

// Runs one task of attention. Both of its products go through a GEMM's Unit: the queries are tokens for a
// block of keys, and their weights are tokens for its values.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The rows in a tile, for heads of this size.
template <class Unit>
int attention_tile_rows(int64_t size) {
  return std::min<int>(kMostAttentionRows, Unit::kMostRows / ceil_div(size, Unit::kPanelDepth));
}

/// The team that makes a plan, or redoes a row.
struct OneThread {
  static constexpr int kSize = 1;

  static int lane() { return 0; }
  static bool all(bool flag) { return flag; }
  static int64_t take(int64_t& counter, int64_t count) { return std::exchange(counter, counter + count); }
  static float from_lane(float value, int /*lane*/) { return value; }
  static float root(const auto& /*op*/, float value) { return value; }
};

/// For a row whose sums are out of range.
template <class T>
[[gnu::noinline]] void redo_overflowed(const AttentionTask& row, const AttentionOperands<T>& operands,
                                       const ErasedSteps& steps) {
  if constexpr (kMayOverflow<T>) redo_in_doubles<OneThread::kSize>(OneThread{}, row, operands, steps);
}

template <class T>
LF_FN void store_results(const AttentionTask& task, const AttentionOperands<T>& operands, int y,
                         const RunningSoftmax& softmax, const float* sums) {
  const Query query = task.query(y);
  const float factor = task.last_factor(operands, query, softmax);
  const auto size = static_cast<int>(task.batch->size);
  const int64_t pitch = operands.out.column_pitch;
  T* const out = task.row_in(operands.out, query);
  int x = 0;
  for (; pitch == 1 && x + kLanes <= size; x += kLanes)
    attention_result<T>(Lanes<float>::load(sums + x), factor).store(out + x);
  for (; x < size; ++x) out[x * pitch] = attention_result<T>(sums[x], factor);
}

template <class Unit, class T>
class AttentionTile {
 public:
  AttentionTile(const AttentionOperands<T>& operands, const ErasedSteps& steps, int size)
      : operands_(operands),
        steps_(steps),
        size_(size),
        width_(ceil_div(size, kStep) * kStep),
        keys_(operands.k, size),
        values_(operands.v, size) {}

  void run(const AttentionTask& task) {
    add_all_keys(task);
    std::bitset<kMostAttentionRows> polluted;
    for (int y = 0; y < task.rows.size; ++y) {
      polluted[y] = !is_usable_sum(greatest_of(joined_sums(y))) && !rows_[y].joined.is_spoilt();
      store(task, y);
    }
    for (int y = 0; y < task.rows.size && task.rows.size > 1; ++y) {
      if (polluted[y]) run(task.alone(y));
    }
    if (polluted[0] && task.is_one_whole_row()) redo_overflowed(task, operands_, steps_);
  }

 private:
  template <class, class>
  friend class AttentionTile;

  /// Multiply-adds need not round the weights.
  using Weight = std::conditional_t<TakesFloats<Unit>, float, T>;

  struct RowState {
    Query query;
    KeyRange seen;
    RunningSoftmax segment;
    RunningSoftmax joined;
    WeightChains weights;
  };

  template <class Element>
  static Factors<Element> as_tokens(const Element* data, int pitch) {
    const Strided rows(View<const Element>(data, {kMostAttentionRows, pitch}));
    const Strided none(View<const int32_t>{});
    return {rows, rows, none, {none, none, 1, kMostAttentionRows}, kMostAttentionRows, 0, pitch, 0, false};
  }

  [[nodiscard]] float rate() const { return operands_.scale.rate; }

  // A row of `sums_` holds a block's scores, and then the weighted sums of the segment so far.
  [[nodiscard]] float* scores(int y) { return &sums_[y * kSumsPitch]; }
  [[nodiscard]] float* segment_sums(int y) { return scores(y) + kKeyBlock; }
  [[nodiscard]] float* joined_sums(int y) { return &joined_[y * width_]; }

  void add_all_keys(const AttentionTask& task) {
    start(task);
    const KeyRange span = task.span();
    // Each Unit advances once for each step of each panel, as it fills it and in each pass.
    const int advances =
        kKeyBlock / kStep * width_ / Unit::kOutputs * (1 + ceil_div(task.rows.size, Unit::kPassTokens));
    KeyRange block = next_block(task, span);
    keys_.find(task, block, 1);
    keys_.advance();
    while (!block.is_empty()) {
      const KeyRange held = in_whole_steps(block);
      const KeyRange next = next_block(task, {block.end, span.end});
      values_.find(task, block, advances);
      keys_.for_each_run([&](int offset, const Slab<T>& keys) {
        add_panels(queries_, keys, 0, true, scores(0) + offset, values_);
      });
      weigh_rows(task.rows.size, held);
      weights_.take_tokens(weight_rows_, {0, task.rows.size}, 0, held.end - held.begin);
      keys_.find(task, next, advances);
      values_.for_each_run([&](int offset, const Slab<T>& values) {
        const Slab<T> columns{values.first, {values.pitches.y, 1}, values.depth, values.lines};
        add_panels(weights_, columns, offset, false, segment_sums(0), keys_);
      });
      const int32_t segment = block.begin / kKeySegment * kKeySegment;
      if (next.is_empty() || next.begin >= segment + kKeySegment) {
        total_weights(task.rows.size);
        if constexpr (requires { typename Unit::Fallback; })
          redo_doubtful(task, {segment, segment + kKeySegment});
        join_segment(task.rows.size);
      }
      block = next;
    }
  }

  void start(const AttentionTask& task) {
    for (int y = 0; y < task.rows.size; ++y) {
      const Query query = task.query(y);
      rows_[y] = {query, task.seen_from(query), {}, {}, {}};
      copy_padded(task.row_in(operands_.q, query), operands_.q.column_pitch, size_,
                  &query_memory_[y * kMaxHeadSize], width_);
      std::fill_n(segment_sums(y), width_, 0.0F);
      std::fill_n(joined_sums(y), width_, 0.0F);
    }
    queries_.take_tokens(query_rows_, {0, task.rows.size}, 0, width_);
  }

  /// Those of `keys` that lie in the first block that the masks don't hide.
  [[nodiscard]] KeyRange next_block(const AttentionTask& task, KeyRange keys) const {
    while (!keys.is_empty()) {
      const KeyRange block{keys.begin, std::min(keys.end, (keys.begin / kKeyBlock + 1) * kKeyBlock)};
      if (steps_.sees_any == nullptr) return block;
      for (int y = 0; y < task.rows.size; ++y) {
        if (steps_.sees_any(steps_.steps, rows_[y].query, rows_[y].seen.within(block))) return block;
      }
      keys.begin = block.end;
    }
    return {0, 0};
  }

  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void weigh_rows(int rows, KeyRange held) {
    // In two loops, so that one row's chain of shuffles overlaps the next row's work.
    std::array<float, kMostAttentionRows> factors;
    for (int y = 0; y < rows; ++y) {
      RowState& row = rows_[y];
      factors[y] = row.segment.raise_to(
          finish_scores({scores(y), held, row.seen.within(held), row.query}, operands_.scale, steps_),
          rate());
    }
    for (int y = 0; y < rows; ++y) {
      const float factor = factors[y];
      rows_[y].weights.template add<T>(rows_[y].segment, rate(), factor, scores(y), held.end - held.begin,
                                       &weight_memory_[y * kKeyBlock]);
      if (factor != 1)
        change_row(segment_sums(y), width_, [&](int /*x*/, Lanes<float> sums) { return sums * factor; });
    }
  }

  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void total_weights(int rows) {
    for (int y = 0; y < rows; ++y) rows_[y].segment.total = std::exchange(rows_[y].weights, {}).total();
  }

  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void join_segment(int rows) {
    for (int y = 0; y < rows; ++y) {
      const auto blend = rows_[y].joined.join(std::exchange(rows_[y].segment, {}), rate());
      float* const later = segment_sums(y);
      change_row(joined_sums(y), width_,
                 [&](int x, Lanes<float> sums) { return blend(sums, Lanes<float>::load(later + x)); });
      std::fill_n(later, width_, 0.0F);
    }
  }

  /// In size, or NaN if any is.
  [[nodiscard]] LANEFUSE_DETAIL_FLATTEN float greatest_of(const float* sums) const {
    Lanes<float> greatest = 0.0F;
    for (int x = 0; x < width_; x += kLanes)
      greatest = greater_score(greatest, lanefuse::abs(Lanes<float>::load(sums + x)));
    return LaneTree::node(EitherZero<Max<float>>{}, greatest);
  }

  /// Whether taking subnormals as zero may have cost a score or a sum more than a rounding.
  [[nodiscard]] bool is_doubtful(int y) {
    const RunningSoftmax& softmax = rows_[y].segment;
    if (softmax.total == 0) return false;
    const float greatest = greatest_of(segment_sums(y));
    const bool are_scores_sure = queries_.least_sure_sum(y) * std::abs(operands_.scale.scale * rate()) <= 1;
    return softmax.is_spoilt() || !are_scores_sure || greatest < 0x1p-70F || !std::isfinite(greatest);
  }

  /// Only the doubtful rows change, so none depends on what else is in its tile.
  void redo_doubtful(AttentionTask task, KeyRange segment) {
    task.keys = segment;
    std::optional<AttentionTile<NeighbourUnit, T>> again;
    for (int y = 0; y < task.rows.size; ++y) {
      if (!is_doubtful(y)) continue;
      if (!again) again.emplace(operands_, steps_, size_).add_all_keys(task);
      rows_[y].segment = again->rows_[y].joined;
      std::copy_n(again->joined_sums(y), width_, segment_sums(y));
    }
  }

  LANEFUSE_DETAIL_FLATTEN void store(const AttentionTask& task, int y) {
    if (task.partials == nullptr) return store_results(task, operands_, y, rows_[y].joined, joined_sums(y));
    std::copy_n(joined_sums(y), size_, task.partial(y).sums);
    task.partial(y).set(rows_[y].joined);
  }

  const AttentionOperands<T>& operands_;
  const ErasedSteps& steps_;
  int size_;
  int width_;  // In whole steps.
  KeyBlock<T> keys_;
  KeyBlock<T> values_;
  Unit queries_;
  Unit weights_;
  ArenaArray<RowState, kMostAttentionRows> rows_;
  ArenaArray<float, kMostAttentionRows * kSumsPitch> sums_;
  ArenaArray<float, size_t{kMostAttentionRows} * kMaxHeadSize> joined_;
  ArenaArray<T, size_t{kMostAttentionRows} * kMaxHeadSize> query_memory_;
  ArenaArray<Weight, size_t{kMostAttentionRows} * kKeyBlock> weight_memory_;
  Factors<T> query_rows_ = as_tokens(query_memory_.data(), kMaxHeadSize);
  Factors<Weight> weight_rows_ = as_tokens(weight_memory_.data(), kKeyBlock);
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
