#pragma once

#include <lanefuse/backends/cuda/attention/general_products.h>
#include <lanefuse/backends/cuda/attention/join.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// Attention for any GPU, dtype, layout and steps. All warps load, with cp.async, and multiply.

namespace lanefuse::detail::cuda::attention::general {

/// For heads of up to kColumns. Each size fits the 99 KB of shared memory that all supported GPUs have.
template <class Element, int kWidth>
struct Shape {
  using T = Element;
  static constexpr int kColumns = kWidth;
  static constexpr bool kIsWidest = kColumns * sizeof(T) > 512;
  static constexpr int kWarps = kIsWidest ? 2 : 4;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kRows = kWarps * kWarpRows;
  static constexpr int kStageKeys = HalfFloat<T> && kColumns <= 128 ? 64 : kFloatChain;
  static constexpr int kBlockStages = kKeyBlock / kStageKeys;  ///< Of keys, and as many of values.
  static constexpr int kStages = kIsWidest ? 2 : 3;

  using Queries = SharedRows<T, kRows, kColumns>;
  using Stage = SharedRows<T, kStageKeys, kColumns>;
  static constexpr uint32_t kSharedBytes = Queries::kBytes + kStages * Stage::kBytes;
};

/// A ring of stages, through which each block's keys pass, and then its values. All threads make each call.
template <class Shape>
class KeyStages {
  using T = typename Shape::T;

 public:
  /// It loads the queries too. Blocks go by their first position, and `span.end` or more is none.
  LF_DEVICE KeyStages(Shared memory, const AttentionTask& task, const AttentionOperands<T>& operands,
                      KeyRange span, int32_t first_block)
      : task_(task), operands_(operands), span_(span), first_(memory + Shape::Queries::kBytes) {
    load_rows(typename Shape::Queries{memory}, operands.q,
              [&](int y) { return Source<T>::of_query(task, operands.q, y); });
#pragma unroll 1
    for (int step = 0; step < Shape::kStages - 1; ++step) load(step, first_block, step);
  }

  /// Waits for a block's next stage. The one before it is given up, for a later one.
  LF_DEVICE Shape::Stage take(int32_t block, int step, int32_t next_block) {
    constexpr int kSteps = 2 * Shape::kBlockStages;
    cute::cp_async_wait<Shape::kStages - 2>();
    __syncthreads();
    const int taken = stage_;
    const int ahead = step + Shape::kStages - 1;
    load((taken + Shape::kStages - 1) % Shape::kStages, ahead < kSteps ? block : next_block, ahead % kSteps);
    stage_ = (taken + 1) % Shape::kStages;
    return stage_at(taken);
  }

  /// Whether a block's stage, counted among those of keys or of values, holds any key of the span.
  [[nodiscard]] LF_DEVICE bool is_used(int32_t block, int part) const {
    const int32_t first = block + part * Shape::kStageKeys;
    return first < span_.end && first + Shape::kStageKeys > span_.begin;
  }

  /// Before the memory is used again.
  static LF_DEVICE void finish() {
    cute::cp_async_wait<0>();
    __syncthreads();
  }

 private:
  [[nodiscard]] LF_DEVICE Shape::Stage stage_at(int stage) const {
    return {first_ + stage * Shape::Stage::kBytes};
  }

  template <int kCount>
  LF_DEVICE void load_rows(SharedRows<T, kCount, Shape::kColumns> to, const Heads<const T>& heads,
                           const auto& source_of) const {
    constexpr int kOwn = kCount / Shape::kWarps;
    const uint32_t first = threadIdx.x / kWarpSize * kOwn;
    const auto size = static_cast<int>(task_.batch->size);
    copy_rows(to, first, kOwn, source_of(static_cast<int>(first + own_lane() % kOwn)), heads, size,
              has_whole_chunks(heads, size));
  }

  LF_DEVICE void load(int stage, int32_t block, int step) const {
    const int part = step % Shape::kBlockStages;
    const Heads<const T>& heads = step < Shape::kBlockStages ? operands_.k : operands_.v;
    if (is_used(block, part)) {
      load_rows(stage_at(stage), heads, [&](int row) {
        return Source<T>::of_key(task_, heads, span_, block + part * Shape::kStageKeys + row);
      });
    }
    cute::cp_async_fence();
  }

  const AttentionTask& task_;
  const AttentionOperands<T>& operands_;
  KeyRange span_;
  Shared first_;
  int stage_ = 0;
};

inline constexpr int32_t kNoBlock = kMaxAttentionLength + kKeySegment;

/// The first from `block` on that the masks don't hide.
template <class Steps>
LF_DEVICE int32_t next_block(const AttentionTask& task, const Steps& steps, int32_t block, int32_t end) {
  for (; block < end; block += kKeyBlock) {
    if constexpr (Steps::kMask) {
      bool is_seen = false;
      for (int y = 0; y < task.rows.size && !is_seen; ++y) {
        const Query query = task.query(y);
        const KeyRange seen = task.seen_from(query).within({block, block + kKeyBlock});
        for (int32_t key = seen.begin + static_cast<int>(threadIdx.x); key < seen.end; key += blockDim.x)
          is_seen = is_seen || steps.sees(query, key);
      }
      if (__syncthreads_or(is_seen) == 0) continue;
    }
    return block;
  }
  return kNoBlock;
}

/// Gives whether one of this thread's rows is to be done again.
template <class Shape, class Steps, class T = Shape::T>
LF_DEVICE bool run_task(const AttentionTask& task, const AttentionOperands<T>& operands, const Steps& steps,
                        Shared memory) {
  constexpr int kStageScores = Shape::kStageKeys / 2;
  const KeyRange span = task.span();
  const bool has_rows = static_cast<int>(warps_first_row()) < task.rows.size;
  float4 stash[Shape::kColumns / 8];
  OwnRows<T, Shape::kColumns, Steps> rows(task, operands, steps, warps_first_row(),
                                          Stash::in_local_memory(stash));
  float sums[Shape::kColumns / 2] = {};

  int32_t block =
      span.is_empty() ? kNoBlock : next_block(task, steps, span.begin / kKeyBlock * kKeyBlock, span.end);
  KeyStages<Shape> stages(memory, task, operands, span, block);
  while (block != kNoBlock) {
    const int32_t next = next_block(task, steps, block + kKeyBlock, span.end);
    float scores[kOwnScores] = {};
#pragma unroll(HalfFloat<T> ? Shape::kBlockStages : 1)
    for (int part = 0; part < Shape::kBlockStages; ++part) {
      const auto keys = stages.take(block, part, next);
      if (has_rows && stages.is_used(block, part))
        Products<Shape>::add_scores(scores + part * kStageScores, {memory}, keys);
    }
    typename decltype(rows)::Weights weights;
    if (has_rows) {
      rows.find_tops(block, scores);
      rows.subtract_tops(scores, scores);
      rows.weigh(scores, weights);
      rows.rescale(sums);
      rows.add_up(weights);
    }
#pragma unroll(HalfFloat<T> ? Shape::kBlockStages : 1)
    for (int part = 0; part < Shape::kBlockStages; ++part) {
      const auto values = stages.take(block, Shape::kBlockStages + part, next);
      if (has_rows && stages.is_used(block, part))
        Products<Shape>::add_values(sums, weights + part * (std::size(weights) / Shape::kBlockStages),
                                    values);
    }
    if (has_rows && next / kKeySegment != block / kKeySegment) {
      rows.end_segment(sums, next == kNoBlock);
      if (next != kNoBlock) with_indices<Shape::kColumns / 2>([&](auto... i) { ((sums[i] = 0), ...); });
    }
    block = next;
  }
  stages.finish();
  return has_rows && rows.finish(sums, has_whole_chunks(operands.out, task.batch->size));
}

template <class Shape, class Steps>
__global__ void __launch_bounds__(Shape::kThreads)
    attention_kernel(const __grid_constant__ AttentionPlan plan,
                     const __grid_constant__ AttentionOperands<typename Shape::T> operands,
                     const __grid_constant__ Steps steps) {
  extern __shared__ __align__(128) uint4 attention_memory[];
  wait_for_earlier_kernels();
  for_each_task(plan, operands, steps, [&](const AttentionTask& task) {
    return run_task<Shape>(task, operands, steps, shared_address(attention_memory));
  });
}

template <int kColumns, class T, class Steps>
void run(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
         const AttentionOperands<T>& operands, const Steps& steps) {
  using Own = Shape<T, kColumns>;
  constexpr auto kKernel = attention_kernel<Own, Steps>;
  const Block block{Own::kThreads, Own::kSharedBytes};
  const int resident = std::max(resident_blocks<kKernel>(stream, block), 1);
  const AttentionPlan plan(batch, scratch, tiling_for(Own::kRows, resident));
  launch_planning(stream, plan);
  launch<kKernel>(stream, std::min<int64_t>(resident, plan.most_tasks()), block, plan, operands, steps);
  launch_joining(stream, plan, operands, steps);
}

}  // namespace lanefuse::detail::cuda::attention::general
