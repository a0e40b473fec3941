#pragma once

#include <lanefuse/backends/cuda/attention/hopper_feed.h>
#include <lanefuse/backends/cuda/attention/own_rows.h>

// Attention in halves for sm_90a. A block stays on its SM and works through tasks. One warpgroup feeds, and
// two have 64 rows each: one's softmax runs beside the other's products.

namespace lanefuse::detail::cuda::attention::hopper {

/// A multiplying warpgroup.
template <class T, int kColumns, class Steps>
class Consumer {
  using Rows = OwnRows<T, kColumns, Steps>;
  using Own = Memory<T, kColumns>;
  using Major = cute::SM90::GMMA::Major;
  using ScaleOut = cute::SM90::GMMA::ScaleOut;

 public:
  LF_DEVICE explicit Consumer(Own& memory) : memory_(memory) {}

  LF_DEVICE void run(const AttentionOperands<T>& operands, const Steps& steps) {
    const int thread = static_cast<int>(threadIdx.x) - kWarpgroupThreads;
    float4 local[Own::kHasStash ? 1 : kColumns / 8];
    const Stash stash =
        Own::kHasStash ? Stash{memory_.stash + thread, 2 * kWarpgroupThreads} : Stash::in_local_memory(local);
    memory_.for_each_post([&](Post& post) {
      const KeyRange blocks = Warp{}.from_lane(post.blocks, 0);
      const int count = Warp{}.from_lane(post.task.rows.size, 0);
      if (count <= warpgroup_ * kWarpgroupRows) return let_pass(blocks);
      Rows rows(post.task, operands, steps, thread / kWarpSize * kWarpRows, stash);
      typename Rows::Sums sums = {};
      if (!blocks.is_empty()) add_blocks(blocks, rows, sums);
      if (__any_sync(kAllLanes, rows.finish(sums, std::true_type{})) == 0) return;
      atomicOr(&post.is_polluted, 1);
      if (post.task.is_one_whole_row()) redo_overflowed(post.task, operands, steps);
    });
  }

 private:
  /// A block's weights are worked out while the next one's products run, and the next one's greatest scores
  /// are found while its values are added. Heads of 256 have no registers for that.
  LF_DEVICE void add_blocks(KeyRange blocks, Rows& rows, Rows::Sums& sums) {
    constexpr bool kOverlaps = kColumns < kMaxHeadSize;
    typename Rows::Scores scores;
    typename Rows::Scores below_top;
    typename Rows::Weights weights;
    const auto take_scores = [&](int32_t block) {
      fence(scores);
      release(kKeys);
      if (block + kKeyBlock >= blocks.end && own_lane() == 0)
        Barrier::arrive(&memory_.query_ring.empty[warpgroup_]);
      rows.find_tops(block, scores);
    };
    memory_.query_ring.wait_until_full({warpgroup_, query_phase_});
    query_phase_ ^= 1;
    int32_t block = blocks.begin;
    const auto score_at_once = [&] {
      start_scores(scores, true);
      cute::warpgroup_wait<0>();
      take_scores(block);
    };
    if constexpr (kOverlaps) score_at_once();
#pragma unroll 1
    do {
      if constexpr (!kOverlaps) score_at_once();
      const bool starts_segment = block % kKeySegment == 0;
      block += kKeyBlock;
      const bool has_next = block < blocks.end;
      rows.subtract_tops(scores, below_top);
      fence(below_top);
      // After the last block these are not used. But behind a branch, ptxas would serialise all products.
      if constexpr (kOverlaps) start_scores(scores, has_next);
      rows.weigh(below_top, weights);
      rows.rescale(sums);
      start_values(sums, weights, starts_segment);
      rows.add_up(weights);
      if constexpr (kOverlaps) {
        cute::warpgroup_wait<1>();
        if (has_next) take_scores(block);
      }
      cute::warpgroup_wait<0>();
      fence(sums);
      release(kValues);
      if (block % kKeySegment == 0 || !has_next) rows.end_segment(sums, !has_next);
    } while (block < blocks.end);
  }

  /// For a task that has no rows for this warpgroup.
  LF_DEVICE void let_pass(KeyRange blocks) {
#pragma unroll 1
    for (int32_t block = blocks.begin; block < blocks.end; block += kKeyBlock) {
#pragma unroll
      for (int kind = kKeys; kind <= kValues; ++kind) {
        memory_.rings[kind].wait_until_full(turns_[kind]);
        __syncwarp();
        release(kind);
      }
    }
  }

  /// Waits for the next stage, and gives its first chunk's number.
  LF_DEVICE uint32_t acquire(int kind, bool is_coming = true) {
    if (is_coming) memory_.rings[kind].wait_until_full(turns_[kind]);
    return chunk_number(shared_address(memory_.stages[kind])) +
           turns_[kind].stage * (Own::Stage::kBytes / kChunkBytes);
  }

  LF_DEVICE void release(int kind) {
    if (own_lane() == 0) Barrier::arrive(&memory_.rings[kind].empty[turns_[kind].stage]);
    turns_[kind].advance(Own::kStages);
  }

  template <int kCount>
  static LF_DEVICE void fence(float (&registers)[kCount]) {
#pragma unroll
    for (float& one : registers) cute::warpgroup_fence_operand(one);
  }

  LF_DEVICE void start_scores(Rows::Scores& scores, bool has_keys) {
    using Mma =
        decltype(cute::SM90::GMMA::ss_op_selector<CutlassType<T>, CutlassType<T>, float,
                                                  cute::Shape<cute::_64, cute::Int<kKeyBlock>, cute::_16>>());
    const uint32_t queries = chunk_number(shared_address(memory_.queries[warpgroup_]));
    const uint32_t keys = acquire(kKeys, has_keys);
    cute::warpgroup_arrive();
#pragma unroll
    for (int chunk = 0; chunk < kColumns / 8; chunk += 2) {
      const auto in = [&](int rows) {
        return chunk / kLineChunks * rows * kLineChunks + chunk % kLineChunks;
      };
      with_indices<kOwnScores>([&](auto... i) {
        Mma::fma(descriptor(queries + in(kWarpgroupRows)), descriptor(keys + in(kKeyBlock)), scores[i]...,
                 static_cast<ScaleOut>(chunk > 0));
      });
    }
    cute::warpgroup_commit_batch();
  }

  LF_DEVICE void start_values(Rows::Sums& sums, Rows::Weights& weights, bool starts_anew) {
    using Mma =
        decltype(cute::SM90::GMMA::rs_op_selector<CutlassType<T>, CutlassType<T>, float,
                                                  cute::Shape<cute::_64, cute::Int<kColumns>, cute::_16>,
                                                  Major::K, Major::MN>());
    const uint32_t values = acquire(kValues);
    fence(sums);
#pragma unroll
    for (uint32_t& pair : weights) cute::warpgroup_fence_operand(pair);
    cute::warpgroup_arrive();
#pragma unroll
    for (int step = 0; step < kKeyBlock / 16; ++step) {
      const uint32_t* const own = weights + 4 * step;
      with_indices<kColumns / 2>([&](auto... i) {
        Mma::fma(own[0], own[1], own[2], own[3],
                 descriptor(values + step * 16 * kLineChunks, kKeyBlock * kLineChunks), sums[i]...,
                 static_cast<ScaleOut>(step > 0 || !starts_anew));
      });
    }
    cute::warpgroup_commit_batch();
  }

  Own& memory_;
  // Through a shuffle, so that nvcc knows it to be uniform.
  int warpgroup_ = Warp{}.from_lane(static_cast<int>(threadIdx.x / kWarpgroupThreads) - 1, 0);
  Turn turns_[2];
  uint32_t query_phase_ = 0;
};

template <class T, int kColumns, class Steps>
__global__ void __launch_bounds__(kHasWgmma ? kThreads : 1, 1)
    attention_kernel(const __grid_constant__ Feed feed, const __grid_constant__ AttentionPlan plan,
                     const __grid_constant__ AttentionOperands<T> operands,
                     const __grid_constant__ Steps steps) {
  if constexpr (kHasWgmma) {
    extern __shared__ __align__(1024) uint4 hopper_memory[];
    auto& memory = *reinterpret_cast<Memory<T, kColumns>*>(hopper_memory);
    memory.set_up();
    warm_up(plan);
    warm_up(operands);
    __syncthreads();
    const int warp = Warp{}.from_lane(static_cast<int>(threadIdx.x / kWarpSize), 0);
    if (warp < kWarpgroupThreads / kWarpSize) {
      cutlass::arch::warpgroup_reg_dealloc<40>();
      if (warp < 2) {
        load_blocks(feed.cache, plan.batch(), warp == 0 ? operands.k : operands.v, warp, memory);
      } else if (warp == 2) {
        load_queries(feed, operands.q, static_cast<int>(plan.batch().size), memory);
      } else {
        post_tasks(plan, memory);
      }
    } else {
      cutlass::arch::warpgroup_reg_alloc<232>();
      Consumer<T, kColumns, Steps>(memory).run(operands, steps);
    }
  }
}

}  // namespace lanefuse::detail::cuda::attention::hopper
