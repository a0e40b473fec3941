#pragma once

#include <lanefuse/backends/cuda/attention/products.h>

// Runs one task of attention in a block. Each warp has 16 rows, and four neighbouring threads share two.

namespace lanefuse::detail::cuda::attention {

template <class Shape, class Steps>
class Tile {
  using T = typename Shape::T;

 public:
  LF_DEVICE Tile(const AttentionTask& task, const AttentionOperands<T>& operands, const Steps& steps)
      : task_(task), operands_(operands), steps_(steps), span_(task.span()) {}

  /// Whether one of this thread's rows is to be done again alone.
  LF_DEVICE bool run(Shared memory) const {
    RunningSoftmax softmax[2];
    float sums[kSums] = {};
    RunningSoftmax earlier_softmax[2];
    volatile float earlier_sums[kSums];  // Volatile keeps them out of the registers.
    bool has_earlier = false;

    int32_t block = span_.is_empty() ? kNoBlock : next_block(span_.begin / kKeyBlock * kKeyBlock);
    KeyStages<Shape> stages(memory, task_, operands_, span_, block);
    while (block != kNoBlock) {
      const int32_t next = next_block(block + kKeyBlock);
      add_block(stages, memory, block, next, softmax, sums);
      const bool ends_segment = next / kKeySegment != block / kKeySegment;
      block = next;
      if (!ends_segment) continue;
      if (has_earlier) {
        const RunningSoftmax::Blend blends[2]{earlier_softmax[0].join(softmax[0]),
                                              earlier_softmax[1].join(softmax[1])};
        for_each_sum([&](int i, int half) { sums[i] = blends[half](float{earlier_sums[i]}, sums[i]); });
      }
      for_both([&](int half) {
        if (!has_earlier) earlier_softmax[half] = softmax[half];
        softmax[half] = {};
      });
      has_earlier = true;
      if (next != kNoBlock)
        for_each_sum([&](int i, int /*half*/) { earlier_sums[i] = std::exchange(sums[i], 0.0F); });
    }
    stages.finish();
    return store(earlier_softmax, sums);
  }

 private:
  static constexpr int kScores = kKeyBlock / 2;
  static constexpr int kSums = Shape::kColumns / 2;
  static constexpr int kStageScores = Shape::kStageKeys / 2;
  static constexpr int32_t kNoBlock = kMaxAttentionLength + kKeySegment;

  static LF_DEVICE int own_row(int half) {
    return static_cast<int>(warps_first_row() + own_lane() / 4) + 8 * half;
  }
  /// The key or column of a thread's i-th score or sum.
  static LF_DEVICE int own_column(int i) { return i / 4 * 8 + static_cast<int>(own_lane() % 4) * 2 + i % 2; }

  static LF_DEVICE void for_both(const auto& visit) {
    visit(0);
    visit(1);
  }

  /// Calls `visit(index, which of the two rows)`.
  template <int kCount>
  static LF_DEVICE void for_each(const auto& visit) {
#pragma unroll(HalfFloat<T> ? kCount / 8 : 1)
    for (int first = 0; first < kCount; first += 8) {
#pragma unroll
      for (int i = 0; i < 8; ++i) visit(first + i, i / 2 % 2);
    }
  }
  static LF_DEVICE void for_each_score(const auto& visit) { for_each<kScores>(visit); }
  static LF_DEVICE void for_each_sum(const auto& visit) { for_each<kSums>(visit); }

  /// The first from `block` on that the masks don't hide.
  [[nodiscard]] LF_DEVICE int32_t next_block(int32_t block) const {
    for (; block < span_.end; block += kKeyBlock) {
      if constexpr (Steps::kMask) {
        bool is_seen = false;
        for (int y = 0; y < task_.rows.size && !is_seen; ++y) {
          const Query query = task_.query(y);
          const KeyRange seen = task_.seen_from(query).within({block, block + kKeyBlock});
          for (int32_t key = seen.begin + static_cast<int>(threadIdx.x); key < seen.end;
               key += Shape::kThreads)
            is_seen = is_seen || steps_.sees(query, key);
        }
        if (__syncthreads_or(is_seen) == 0) continue;
      }
      return block;
    }
    return kNoBlock;
  }

  LF_DEVICE void add_block(KeyStages<Shape>& stages, Shared queries, int32_t block, int32_t next,
                           RunningSoftmax (&softmax)[2], float (&sums)[kSums]) const {
    const bool has_rows = static_cast<int>(warps_first_row()) < task_.rows.size;
    float scores[kScores] = {};
#pragma unroll(HalfFloat<T> ? Shape::kBlockStages : 1)
    for (int part = 0; part < Shape::kBlockStages; ++part) {
      const Shared keys = stages.take(block, part, next);
      if (has_rows && stages.is_used(block, part))
        Products<Shape>::add_scores(scores + part * kStageScores, queries, keys);
    }
    if (has_rows) {
      finish_scores(block, scores);
      weigh(scores, softmax, sums);
    }
#pragma unroll(HalfFloat<T> ? Shape::kBlockStages : 1)
    for (int part = 0; part < Shape::kBlockStages; ++part) {
      const Shared values = stages.take(block, Shape::kBlockStages + part, next);
      if (has_rows && stages.is_used(block, part))
        Products<Shape>::add_values(sums, scores + part * kStageScores, values);
    }
  }

  LF_DEVICE void finish_scores(int32_t block, float (&scores)[kScores]) const {
    const ScoreScale& scale = operands_.scale;
    for_each_score([&](int i, int /*half*/) { scores[i] *= scale.scale; });
    if (scale.cap > 0) for_each_score([&](int i, int /*half*/) { scores[i] = scale.capped(scores[i]); });
    // A row past the tile's end stands in for its last, and is not stored.
    const Query queries[2]{task_.query(std::min(own_row(0), task_.rows.size - 1)),
                           task_.query(std::min(own_row(1), task_.rows.size - 1))};
    const KeyRange seen[2]{task_.seen_from(queries[0]), task_.seen_from(queries[1])};
    if (Steps::kAreNone && seen[1].begin <= block && seen[0].end >= block + kKeyBlock) return;
    for_each_score([&](int i, int half) {
      const int32_t key = block + own_column(i);
      scores[i] = seen[half].has(key) ? steps_.applied(scores[i], queries[half], key) : -kInfinity;
    });
  }

  /// Turns the scores into weights.
  static LF_DEVICE void weigh(float (&scores)[kScores], RunningSoftmax (&softmax)[2], float (&sums)[kSums]) {
    static_assert(kWeightChains == 16);
    const auto of_four_threads = [](const auto& op, float own) { return Warp{4}.root(op, own); };
    float tops[2]{-kInfinity, -kInfinity};
    for_each_score([&](int i, int half) { tops[half] = greater_score(tops[half], scores[i]); });
    float factors[2];
    for_both([&](int half) {
      factors[half] = softmax[half].raise_to(of_four_threads(EitherZero<Max<float>>{}, tops[half]));
    });
    float chains[8] = {};
    for_each_score([&](int i, int half) {
      scores[i] = softmax[half].template weight<T>(scores[i]);
      chains[i % 8] += scores[i];
    });
    for_both([&](int half) {
      const float* const own = chains + 2 * half;
      softmax[half].total +=
          of_four_threads(Sum<float>{}, own[0] + own[1]) + of_four_threads(Sum<float>{}, own[4] + own[5]);
    });
    for_each_sum([&](int i, int half) { sums[i] *= factors[half]; });
  }

  [[nodiscard]] LF_DEVICE bool store(const RunningSoftmax (&softmax)[2], const float (&sums)[kSums]) const {
    bool is_polluted = false;
    for_both([&](int half) {
      const int y = own_row(half);
      if (y >= task_.rows.size) return;
      const auto for_each_column = [&](const auto& visit) {
        for_each_sum([&](int i, int of_half) {
          if (of_half == half && own_column(i) < task_.batch->size) visit(own_column(i), sums[i]);
        });
      };
      for_each_column(
          [&](int /*x*/, float sum) { is_polluted |= lanefuse::is_nan(sum) && !softmax[half].is_spoilt(); });
      if (task_.partials != nullptr) {
        const Partial partial = task_.partial(y);
        for_each_column([&](int x, float sum) { partial.sums[x] = sum; });
        if (own_lane() % 4 == 0) partial.set(softmax[half]);
        return;
      }
      const Query query = task_.query(y);
      const float factor = task_.last_factor(operands_, query, softmax[half]);
      T* const out = task_.row_in(operands_.out, query);
      for_each_column(
          [&](int x, float sum) { out[x * operands_.out.column_pitch] = attention_result<T>(sum, factor); });
    });
    return is_polluted;
  }

  const AttentionTask& task_;
  const AttentionOperands<T>& operands_;
  const Steps& steps_;
  KeyRange span_;
};

}  // namespace lanefuse::detail::cuda::attention
