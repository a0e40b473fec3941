#pragma once

#include <lanefuse/backends/cuda/attention/loading.h>

// All that a thread does between attention's products, and after them. A warp has 16 rows, and four
// neighbouring threads share two. With g = lane / 4 and t = lane % 4, a thread's [4j + 2h + c] belongs to the
// warp's row 8h + g, and to key or column 8j + 2t + c. That is the layout of mma.sync and of wgmma.

namespace lanefuse::detail::cuda::attention {

inline constexpr int kWarpRows = 16;
inline constexpr int kOwnScores = kKeyBlock / 2;

/// Where a thread keeps the sums of earlier segments, which don't fit its registers.
struct Stash {
  float4* first;
  int step;

  template <int kQuads>
  static LF_DEVICE Stash in_local_memory(float4 (&memory)[kQuads]) {
    float4* hidden = memory;
    asm volatile("" : "+l"(hidden));  // Or nvcc would turn it into registers.
    return {hidden, 1};
  }

  LF_DEVICE float4& operator[](int quad) const { return first[quad * step]; }
};

template <class T, int kColumns, class Steps>
class OwnRows {
 public:
  using Scores = float[kOwnScores];
  using Sums = float[kColumns / 2];
  /// Halves come in pairs, as the tensor cores take them.
  using Weights = std::conditional_t<HalfFloat<T>, uint32_t[kOwnScores / 2], Scores>;

  LF_DEVICE OwnRows(const AttentionTask& task, const AttentionOperands<T>& operands, const Steps& steps,
                    int warps_first_row, Stash stash)
      : task_(task),
        operands_(operands),
        steps_(steps),
        first_row_(warps_first_row + static_cast<int>(own_lane() / 4)),
        stash_(stash) {}

  // A block goes through the next five in this order. They are apart so that products can run between them.

  /// Turns its products into scores.
  LF_DEVICE void find_tops(int32_t block, Scores& scores) {
    if (block < plain_.begin || block + kKeyBlock > plain_.end) finish_scores(block, scores);
    float tops[4]{};
    for_each<kOwnScores>(
        [&](int i) { tops[i % 4] = i < 4 ? scores[i] : greater_score(tops[i % 4], scores[i]); });
    for_both([&](int half) {
      block_tops_[half] =
          Warp{4}.root(EitherZero<Max<float>>{}, greater_score(tops[2 * half], tops[2 * half + 1]));
    });
  }

  LF_DEVICE void subtract_tops(const Scores& scores, Scores& below_top) {
    for_both(
        [&](int half) { factors_[half] = segment_[half].raise_to(block_tops_[half], operands_.scale.rate); });
    for_each<kOwnScores>([&](int i) { below_top[i] = segment_[half_of(i)].below_top(scores[i]); });
  }

  LF_DEVICE void weigh(const Scores& below_top, Weights& weights) const {
    const auto weight = [&](int i) { return key_weight<T>(below_top[i], operands_.scale.rate); };
    if constexpr (HalfFloat<T>) {
      for_each<kOwnScores / 2>([&](int i) { weights[i] = round_pair<T>(weight(2 * i), weight(2 * i + 1)); });
    } else {
      for_each<kOwnScores>([&](int i) { weights[i] = weight(i); });
    }
  }

  /// For the sums that the block's values are to be added to.
  LF_DEVICE void rescale(Sums& sums) const {
    for_each<kColumns / 2>([&](int i) { sums[i] *= factors_[half_of(i)]; });
  }

  LF_DEVICE void add_up(const Weights& weights) {
    for_each<8>([&](int i) { chains_[i] *= factors_[half_of(i)]; });
    for_each<kOwnScores>([&](int i) {
      if constexpr (HalfFloat<T>) {
        chains_[i % 8] += widen_from_pair<T>(weights[i / 2], i % 2 == 1);
      } else {
        chains_[i % 8] += weights[i];
      }
    });
  }

  /// Leaves the sums of all segments so far. The next segment's values must be added to zeros instead.
  LF_DEVICE void end_segment(Sums& sums, bool is_last) {
    static_assert(kWeightChains == 16);
    RunningSoftmax::Blend blends[2];
    for_both([&](int half) {
      const float* const own = chains_ + 2 * half;
      segment_[half].total =
          Warp{4}.root(Sum<float>{}, own[0] + own[1]) + Warp{4}.root(Sum<float>{}, own[4] + own[5]);
      blends[half] = joined_[half].join(std::exchange(segment_[half], {}), operands_.scale.rate);
    });
    for_each<8>([&](int i) { chains_[i] = 0; });
    if (std::exchange(has_stashed_, true)) {
      for_each_quad([&](int quad) {
        const auto earlier = std::bit_cast<std::array<float, 4>>(float4{stash_[quad]});
        for_each<4, 4>(
            [&](int i) { sums[4 * quad + i] = blends[half_of(i)](earlier[i], sums[4 * quad + i]); });
      });
    }
    if (is_last) return;
    for_each_quad([&](int quad) {
      stash_[quad] = {sums[4 * quad], sums[4 * quad + 1], sums[4 * quad + 2], sums[4 * quad + 3]};
    });
  }

  /// Stores results or partials, and gives whether one of the rows is to be done again.
  LF_DEVICE bool finish(const Sums& sums, auto has_chunks) const {
    float greatest[4]{};  // In size, or NaN if any is.
    for_each<kColumns / 2>(
        [&](int i) { greatest[i % 4] = greater_score(greatest[i % 4], lanefuse::abs(sums[i])); });
    bool is_polluted = false;
    for_both([&](int half) {
      is_polluted |= exists(half) && !joined_[half].is_spoilt() &&
                     !is_usable_sum(greater_score(greatest[2 * half], greatest[2 * half + 1]));
      task_.partials != nullptr ? store_partial(sums, half, has_chunks)
                                : store_results(sums, half, has_chunks);
    });
    return is_polluted;
  }

 private:
  static LF_DEVICE int half_of(int i) { return i / 2 % 2; }
  /// The key or column of a thread's i-th score or sum.
  static LF_DEVICE int own_column(int i) { return i / 4 * 8 + static_cast<int>(own_lane() % 4) * 2 + i % 2; }

  static LF_DEVICE void for_both(const auto& visit) {
    visit(0);
    visit(1);
  }

  /// The loops of f32 stay rolled, as its products' do.
  template <int kCount, int kAtOnce = 8>
  static LF_DEVICE void for_each(const auto& visit) {
#pragma unroll(HalfFloat<T> ? kCount / kAtOnce : 1)
    for (int run = 0; run < kCount / kAtOnce; ++run) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) visit(run * kAtOnce + i);
    }
  }
  static LF_DEVICE void for_each_quad(const auto& visit) { for_each<kColumns / 8, 1>(visit); }

  [[nodiscard]] LF_DEVICE int row(int half) const { return first_row_ + 8 * half; }
  [[nodiscard]] LF_DEVICE bool exists(int half) const { return row(half) < task_.rows.size; }
  [[nodiscard]] LF_DEVICE int size() const { return static_cast<int>(task_.batch->size); }

  /// A bit for each of this thread's scores of a row, set for the first `count` keys of the block.
  static LF_DEVICE uint32_t own_keys_among(int count) {
    const int within = ::min(::max(count - static_cast<int>(own_lane() % 4) * 2, 0), kKeyBlock);
    return __funnelshift_lc(~0U, 0, within / 8 * 2 + ::min(within % 8, 2));
  }

  /// The keys whose products are their scores, for all of the warp's rows.
  [[nodiscard]] LF_DEVICE KeyRange plain_keys() const {
    if (!Steps::kAreNone || operands_.scale.scale != 1 || operands_.scale.cap > 0) return {0, 0};
    return {__reduce_max_sync(kAllLanes, seen_[1].begin), __reduce_min_sync(kAllLanes, seen_[0].end)};
  }

  LF_DEVICE void finish_scores(int32_t block, Scores& scores) const {
    const ScoreScale& scale = operands_.scale;
    if (scale.scale != 1) for_each<kOwnScores>([&](int i) { scores[i] *= scale.scale; });
    if (scale.cap > 0) for_each<kOwnScores>([&](int i) { scores[i] = scale.capped(scores[i]); });
    uint32_t shown[2];
    for_both([&](int half) {
      shown[half] = own_keys_among(seen_[half].end - block) & ~own_keys_among(seen_[half].begin - block);
    });
    for_each<kOwnScores>([&](int i) {
      const int half = half_of(i);
      scores[i] = (shown[half] & 1U << (i / 4 * 2 + i % 2)) != 0
                      ? steps_.applied(scores[i], queries_[half], block + own_column(i))
                      : -kInfinity;
    });
  }

  /// Calls `visit(column, sum, next sum)` for a row.
  static LF_DEVICE void for_each_pair(const Sums& sums, int half, const auto& visit) {
    for_each_quad([&](int quad) {
      visit(own_column(4 * quad), sums[4 * quad + 2 * half], sums[4 * quad + 2 * half + 1]);
    });
  }

  LF_DEVICE void store_partial(const Sums& sums, int half, auto has_chunks) const {
    if (!exists(half)) return;
    const Partial partial = task_.partial(row(half));
    for_each_pair(sums, half, [&](int x, float first, float second) {
      if (has_chunks) {
        if (x < partial.size) __stcg(reinterpret_cast<float2*>(partial.sums + x), {first, second});
        return;
      }
      if (x < partial.size) partial.sums[x] = first;
      if (x + 1 < partial.size) partial.sums[x + 1] = second;
    });
    if (own_lane() % 4 == 0) partial.set(joined_[half]);
  }

  LF_DEVICE void store_results(const Sums& sums, int half, auto has_chunks) const {
    const Query own = queries_[half];
    const float factor = task_.last_factor(operands_, own, joined_[half]);
    T* const out = task_.row_in(operands_.out, own);
    const int end = exists(half) ? size() : 0;
    if constexpr (HalfFloat<T>) {
      if (has_chunks) return store_chunks(sums, half, factor, out, end);
    }
    const int64_t pitch = operands_.out.column_pitch;
    for_each_pair(sums, half, [&](int x, float first, float second) {
      if (x < end) out[x * pitch] = attention_result<T>(first, factor);
      if (x + 1 < end) out[(x + 1) * pitch] = attention_result<T>(second, factor);
    });
  }

  /// Neighbours trade pairs, so that four threads store a whole sector.
  static LF_DEVICE void store_chunks(const Sums& sums, int half, float factor, T* out, int end) {
    const bool is_odd = own_lane() % 2 != 0;
    const auto first = static_cast<int>(own_lane() % 2 * 8 + (own_lane() & 2) * 2);
#pragma unroll
    for (int x = 0; x < kColumns; x += 16) {
      uint32_t pairs[2];
      for_both([&](int i) {
        const float* const own = sums + x / 2 + 4 * i + 2 * half;
        pairs[i] =
            round_pair<T>(attention_result<float>(own[0], factor), attention_result<float>(own[1], factor));
      });
      const uint32_t theirs = Warp{}.from_sibling(is_odd ? pairs[0] : pairs[1], 1);
      if (x < end - first)
        __stcg(reinterpret_cast<uint2*>(out + first + x),
               is_odd ? uint2{theirs, pairs[1]} : uint2{pairs[0], theirs});
    }
  }

  const AttentionTask& task_;
  const AttentionOperands<T>& operands_;
  const Steps& steps_;
  int first_row_;
  Stash stash_;
  Query queries_[2]{task_.nearest_query(row(0)), task_.nearest_query(row(1))};
  KeyRange seen_[2]{task_.seen_from(queries_[0]), task_.seen_from(queries_[1])};
  KeyRange plain_ = plain_keys();
  RunningSoftmax segment_[2];
  RunningSoftmax joined_[2];
  float block_tops_[2] = {};
  float factors_[2] = {};
  float chains_[8] = {};
  bool has_stashed_ = false;
};

}  // namespace lanefuse::detail::cuda::attention
