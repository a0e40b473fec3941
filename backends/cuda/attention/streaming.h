#pragma once

#include <lanefuse/backends/cuda/attention/join.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// Attention in halves for decoding. A tile has 8 rows, so the keys take the long side of
// mma.sync: each warp scores 16 keys of a block, and then sums 16 columns of its values. With g = lane / 4
// and t = lane % 4, a thread's [2h + c] belongs to the warp's key or column 8h + g, and to row 2t + c.

namespace lanefuse::detail::cuda::attention::streaming {

inline constexpr int kRows = 8;
inline constexpr int kWarpKeys = 16;
inline constexpr int kWarps = kKeyBlock / kWarpKeys;
inline constexpr int kThreads = kWarps * kWarpSize;
inline constexpr int kStages = 3;

/// A block's keys and its values have a stage each, and the third is for the next keys.
template <class T, int kColumns>
struct Memory {
  using Stage = SharedRows<T, kKeyBlock, kColumns>;

  std::byte stages[kStages][Stage::kBytes];
  uint32_t weights[kKeyBlock * kRows / 2];  // A chunk for each key.
  float2 tops[kWarps][kRows / 2];

  LF_DEVICE Stage stage(int number) {
    return {shared_address(stages[number < kStages ? number : number - kStages])};
  }
};

LF_DEVICE uint32_t own_warp() { return threadIdx.x / kWarpSize; }

template <class T, int kColumns, class Steps>
class Tile {
 public:
  LF_DEVICE Tile(const AttentionTask& task, const AttentionOperands<T>& operands, const Steps& steps,
                 Memory<T, kColumns>& memory)
      : task_(task), operands_(operands), steps_(steps), memory_(memory) {}

  /// Gives whether one of this thread's rows is to be done again.
  LF_DEVICE bool run() {
    const int32_t first = span_.begin / kKeyBlock * kKeyBlock;
    load_queries();
    load(first, 0);
    const Query queries[2]{task_.nearest_query(own_row(0)), task_.nearest_query(own_row(1))};
    const KeyRange seen[2]{task_.seen_from(queries[0]), task_.seen_from(queries[1])};
    int stage = 0;
#pragma unroll 1
    for (int32_t block = first; block < span_.end; block += kKeyBlock, stage = stage == 0 ? 2 : stage - 1) {
      cute::cp_async_wait<1>();
      __syncwarp();  // A warp has loaded the keys that it scores.
      float scores[4] = {};
      add_scores(scores, memory_.stage(stage));
      finish_scores(scores, block, queries, seen);
      share_tops(scores);
      __syncthreads();
      load(block + kKeyBlock, stage == 0 ? 2 : stage - 1);
      share_weights(scores);
      cute::cp_async_wait<2>();
      __syncthreads();
      add_values(memory_.stage(stage + 1));
      if (block + kKeyBlock >= span_.end || (block + kKeyBlock) % kKeySegment == 0) end_segment();
    }
    return store(0, queries[0]) | store(1, queries[1]);
  }

 private:
  static constexpr int kSlabs = ceil_div(kColumns, 16 * kWarps);

  static LF_DEVICE int own_row(int i) { return static_cast<int>(own_lane() % 4) * 2 + i % 2; }
  /// The key or column of a thread's i-th score or sum.
  static LF_DEVICE int own_line(int i) {
    return static_cast<int>((i / 4 * kWarps + own_warp()) * 16 + own_lane() / 4) + i / 2 % 2 * 8;
  }
  /// The node over the eight threads that have the same rows.
  static LF_DEVICE float across_warp(const auto& op, float own) {
    return Warp{}.joined(op, Warp{}.joined(op, Warp{}.joined(op, own, 4), 8), 16);
  }
  template <int kCount>
  static LF_DEVICE void for_each(const auto& visit) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) visit(i);
  }

  [[nodiscard]] LF_DEVICE int size() const { return static_cast<int>(task_.batch->size); }

  /// Starts this warp's keys of a block, and into the next stage its values.
  LF_DEVICE void load(int32_t block, int stage) const {
    const int32_t key = block + static_cast<int>(own_warp() * kWarpKeys + own_lane() % kWarpKeys);
    const KeyPlace place =
        span_.has(key) ? task_.batch->place_of(task_.index, task_.sequence, key) : KeyPlace{};
    for_each<2>([&](int i) {
      const Heads<const T>& heads = i == 0 ? operands_.k : operands_.v;
      if (block < span_.end) {
        copy_rows(memory_.stage(stage + i), own_warp() * kWarpKeys, kWarpKeys,
                  span_.has(key) ? Source<T>::at(task_, heads, place) : Source<T>{}, heads, size(),
                  std::true_type{});
      }
      cute::cp_async_fence();
    });
  }

  LF_DEVICE void load_queries() {
    const T* const row =
        task_.row_in(operands_.q, task_.nearest_query(static_cast<int>(own_lane() / 4))) + own_row(0);
    for_each<kColumns / 8>([&](int i) {
      // In one instruction, or nvcc would wait for the load in order to select.
      asm volatile("{ .reg .pred p; setp.lt.s32 p, %2, %3; mov.b32 %0, 0; @p ld.global.b32 %0, [%1]; }"
                   : "=&r"(queries_[i])
                   : "l"(row + 8 * i), "r"(8 * i), "r"(size()));
    });
  }

  LF_DEVICE void add_scores(float* scores, Memory<T, kColumns>::Stage keys) const {
    const uint32_t lane = own_lane();
    for_each<kColumns / 16>([&](int step) {
      multiply_in_warp<T>(scores,
                          load_matrices(keys.place(own_warp() * kWarpKeys + lane % 16, 2 * step + lane / 16)),
                          {queries_[2 * step], queries_[2 * step + 1]});
    });
  }

  LF_DEVICE void finish_scores(float* scores, int32_t block, const Query* queries,
                               const KeyRange* seen) const {
    const ScoreScale& scale = operands_.scale;
    for_each<4>([&](int i) { scores[i] *= scale.scale; });
    if (__builtin_expect(scale.cap > 0, 0)) for_each<4>([&](int i) { scores[i] = scale.capped(scores[i]); });
    for_each<4>([&](int i) {
      const int32_t key = block + own_line(i);
      scores[i] = seen[i % 2].has(key) ? steps_.applied(scores[i], queries[i % 2], key) : -kInfinity;
    });
  }

  LF_DEVICE void share_tops(const float* scores) const {
    constexpr EitherZero<Max<float>> kGreater;
    const float2 tops{across_warp(kGreater, greater_score(scores[0], scores[2])),
                      across_warp(kGreater, greater_score(scores[1], scores[3]))};
    if (own_lane() < kRows / 2) memory_.tops[own_warp()][own_lane()] = tops;
  }

  /// It scales the sums too.
  LF_DEVICE void share_weights(const float* scores) {
    const float rate = operands_.scale.rate;
    float2 tops{-kInfinity, -kInfinity};
    for_each<kWarps>([&](int i) {
      const float2 theirs = memory_.tops[i][own_lane() % 4];
      tops = {greater_score(tops.x, theirs.x), greater_score(tops.y, theirs.y)};
    });
    const float factors[2]{segment_[0].raise_to(tops.x, rate), segment_[1].raise_to(tops.y, rate)};
    for_each<2>([&](int half) {
      memory_.weights[own_line(2 * half) * 4 + own_lane() % 4] =
          round_pair<T>(key_weight<T>(segment_[0].below_top(scores[2 * half]), rate),
                        key_weight<T>(segment_[1].below_top(scores[2 * half + 1]), rate));
    });
    for_each<4>([&](int i) { chains_[i] *= factors[i % 2]; });
    for_each<4 * kSlabs>([&](int i) { sums_[i] *= factors[i % 2]; });
  }

  /// Each warp adds up all the weights.
  LF_DEVICE void add_values(Memory<T, kColumns>::Stage values) {
    if (own_warp() * 16 >= kColumns) return;
    const uint32_t lane = own_lane();
    for_each<kKeyBlock / 32>([&](int run) {
      const Shared line = shared_address(memory_.weights) + (32 * run + lane) * kChunkBytes;
      const auto by_row = std::bit_cast<std::array<uint2, 2>>(load_matrices<true>(line));
      const auto by_key = std::bit_cast<std::array<uint32_t, 4>>(load_matrices(line));
      for_each<2 * kSlabs>([&](int i) {
        const Shared place = values.place(32 * run + i / kSlabs * 16 + lane / 16 * 8 + lane % 8,
                                          (i % kSlabs * kWarps + own_warp()) * 2 + lane / 8 % 2);
        multiply_in_warp<T>(sums_ + i % kSlabs * 4, load_matrices<true>(place), by_row[i / kSlabs]);
      });
      for_each<8>([&](int i) { chains_[i % 4] += widen_from_pair<T>(by_key[i / 2], i % 2 == 1); });
    });
  }

  LF_DEVICE void end_segment() {
    static_assert(kWeightChains == 16);
    for_each<2>([&](int row) {
      segment_[row].total = across_warp(Sum<float>{}, std::exchange(chains_[row], 0.0F)) +
                            across_warp(Sum<float>{}, std::exchange(chains_[row + 2], 0.0F));
      const auto blend = joined_[row].join(std::exchange(segment_[row], {}), operands_.scale.rate);
      for_each<2 * kSlabs>([&](int i) {
        joined_sums_[2 * i + row] = blend(joined_sums_[2 * i + row], std::exchange(sums_[2 * i + row], 0.0F));
      });
    });
  }

  [[nodiscard]] LF_DEVICE bool store(int row, Query query) const {
    if (own_row(row) >= task_.rows.size) return false;
    bool is_polluted = false;
    const auto for_each_column = [&](const auto& visit) {
      for_each<2 * kSlabs>([&](int i) {
        is_polluted |= !is_usable_sum(joined_sums_[2 * i + row]);
        if (own_line(2 * i) < size()) visit(own_line(2 * i), joined_sums_[2 * i + row]);
      });
    };
    if (task_.partials != nullptr) {
      const Partial partial = task_.partial(own_row(row));
      for_each_column([&](int x, float sum) { partial.sums[x] = sum; });
      if (own_line(0) == 0) partial.set(joined_[row]);
    } else {
      const float factor = task_.last_factor(operands_, query, joined_[row]);
      T* const out = task_.row_in(operands_.out, query);
      for_each_column(
          [&](int x, float sum) { out[x * operands_.out.column_pitch] = attention_result<T>(sum, factor); });
    }
    return is_polluted && !joined_[row].is_spoilt();
  }

  const AttentionTask& task_;
  const AttentionOperands<T>& operands_;
  const Steps& steps_;
  Memory<T, kColumns>& memory_;
  KeyRange span_ = task_.span().is_empty() ? KeyRange{} : task_.span();
  uint32_t queries_[kColumns / 8];
  RunningSoftmax segment_[2];
  RunningSoftmax joined_[2];
  float chains_[4] = {};
  float sums_[4 * kSlabs] = {};
  float joined_sums_[4 * kSlabs] = {};
};

template <class T, int kColumns, class Steps>
__global__ void __launch_bounds__(kThreads, std::min(kMaxHeadSize / kColumns, 3))
    attention_kernel(const __grid_constant__ AttentionPlan plan,
                     const __grid_constant__ AttentionOperands<T> operands,
                     const __grid_constant__ Steps steps) {
  extern __shared__ __align__(128) uint4 attention_memory[];
  auto& memory = *reinterpret_cast<Memory<T, kColumns>*>(attention_memory);
  warm_up(plan);
  warm_up(operands);
  wait_for_earlier_kernels();
  for_each_task(plan, operands, steps, [&](const AttentionTask& task) {
    return Tile<T, kColumns, Steps>(task, operands, steps, memory).run();
  });
}

/// Packed queries must look like one for each sequence.
template <int kColumns, class T>
bool suits(CudaStream stream, const AttentionBatch& batch, const AttentionOperands<T>& operands) {
  const int64_t rows = (batch.is_packed ? 1 : batch.tokens) * (batch.heads / batch.kv_heads);
  return rows <= kRows && (!batch.is_packed || batch.tokens <= batch.sequences) &&
         have_whole_chunks(operands, batch.size) &&
         sizeof(Memory<T, kColumns>) < device_attribute<cudaDevAttrMaxSharedMemoryPerBlockOptin>(stream);
}

template <int kColumns, class T, class Steps>
void run(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
         const AttentionOperands<T>& operands, const Steps& steps) {
  constexpr auto kKernel = attention_kernel<T, kColumns, Steps>;
  const Block block{kThreads, sizeof(Memory<T, kColumns>)};
  const int resident = std::max(resident_blocks<kKernel>(stream, block), 1);
  const int64_t segments = batch.most_segments();
  const int64_t heads = batch.sequences * batch.kv_heads;
  // A fixed plan spares a kernel, but each of its tasks that a length leaves empty takes a block's start.
  const bool has_room = batch.all_tokens() * batch.heads * segments <= batch.most_partials();
  AttentionTiling tiling = tiling_for(kRows, resident);
  tiling.is_fixed =
      !batch.is_packed &&
      (segments <= 1 || (has_room && (!batch.lengths.present || heads * segments <= 4 * resident)));
  const AttentionPlan plan(batch, scratch, tiling);
  if (!plan.is_fixed()) launch_planning(stream, plan);
  const int64_t blocks = plan.is_fixed() ? plan.most_tasks() : std::min<int64_t>(resident, plan.most_tasks());
  launch<kKernel>(stream, blocks, block, plan, operands, steps);
  launch_joining(stream, plan, operands, steps);
}

}  // namespace lanefuse::detail::cuda::attention::streaming
