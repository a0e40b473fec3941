#pragma once

#include <lanefuse/backends/cuda/attention/boxes.h>
#include <lanefuse/backends/cuda/attention/tasks.h>
#include <lanefuse/backends/cuda/gemm/fragments.h>

// The warpgroup that feeds the Hopper kernel. One warp posts tasks, and one each loads their queries, keys
// and values.

namespace lanefuse::detail::cuda::attention::hopper {

inline constexpr int kThreads = 3 * kWarpgroupThreads;
inline constexpr int kWarpgroupRows = 64;
inline constexpr int kRows = 2 * kWarpgroupRows;
inline constexpr int kPosts = 2;  // With more, a block would claim tasks that another could start sooner.

/// What TMA may load.
struct Feed {
  CacheBoxes cache;
  CUtensorMap queries;  ///< A box is a warpgroup's rows.
  bool has_queries;
};

struct Post {
  AttentionTask task;  ///< It may have no rows.
  KeyRange blocks;     ///< From the start of one.
  KeyRange readable;
  Group to_redo;  ///< Rows of a polluted tile.
  int is_polluted;
  int is_last;
};

template <int kStages>
struct Ring {
  uint64_t full[kStages];
  uint64_t empty[kStages];

  LF_DEVICE void set_up(int users) {
    if (threadIdx.x >= kStages) return;
    cute::initialize_barrier(full[threadIdx.x], 1);
    cute::initialize_barrier(empty[threadIdx.x], users);
  }
  LF_DEVICE void wait_until_full(Turn turn) { Barrier::wait(&full[turn.stage], turn.phase); }
  LF_DEVICE void wait_until_empty(Turn turn) { Barrier::wait(&empty[turn.stage], turn.phase ^ 1); }
};

template <class T, int kColumns>
struct alignas(1024) Memory {
  using Queries = SharedRows<T, kWarpgroupRows, kColumns>;
  using Stage = SharedRows<T, kKeyBlock, kColumns>;
  static constexpr int kStages = kMaxHeadSize / kColumns;
  static constexpr bool kHasStash = kColumns < kMaxHeadSize;

  std::byte queries[2][Queries::kBytes];        // For each multiplying warpgroup.
  std::byte stages[2][kStages][Stage::kBytes];  // Of keys and of values.
  float4 stash[kHasStash ? kColumns / 8 * 2 * kWarpgroupThreads : 1];
  Post posts[kPosts];
  Ring<kPosts> post_ring;
  Ring<2> query_ring;
  Ring<kStages> rings[2];

  LF_DEVICE void set_up() {
    constexpr int kWarps = kWarpgroupThreads / kWarpSize;
    post_ring.set_up(kThreads - kWarpSize);
    query_ring.set_up(kWarps);
    for (auto& ring : rings) ring.set_up(2 * kWarps);
    if (threadIdx.x < kPosts) posts[threadIdx.x].to_redo.size = posts[threadIdx.x].is_polluted = 0;
    cutlass::arch::fence_barrier_init();
  }

  /// All warps but the posting one call this.
  LF_DEVICE void for_each_post(const auto& visit) {
    for (Turn turn;; turn.advance(kPosts)) {
      post_ring.wait_until_full(turn);
      Post& post = posts[turn.stage];
      if (Warp{}.from_lane(post.is_last, 0) != 0) return;
      visit(post);
      Barrier::arrive(&post_ring.empty[turn.stage]);
    }
  }
};

/// A polluted tile's rows are done again through the post that it had. So the last post comes only when all
/// have come back clean.
template <class Memory>
LF_DEVICE void post_tasks(const AttentionPlan& plan, Memory& memory) {
  if (own_lane() != 0) return;
  wait_for_earlier_kernels();  // All other warps wait for this one.
  const int64_t tasks = plan.tasks();
  int64_t number = -1;
  int idle = 0;
  for (Turn turn; idle < kPosts; turn.advance(kPosts)) {
    memory.post_ring.wait_until_empty(turn);
    Post& post = memory.posts[turn.stage];
    AttentionTask& task = post.task;
    if (std::exchange(post.is_polluted, 0) != 0 && task.rows.size > 1) post.to_redo = task.rows;
    if (post.to_redo.size > 0) {
      task.rows = {post.to_redo.start + --post.to_redo.size, 1};
    } else {
      if (number < tasks) number = number < 0 ? blockIdx.x : next_ticket(plan);
      task.rows.size = 0;
      if (number < tasks) task = plan[number];
    }
    idle = task.rows.size > 0 ? 0 : idle + 1;
    const KeyRange span = idle == 0 ? task.span() : KeyRange{};
    post.blocks = span.is_empty() ? KeyRange{} : KeyRange{span.begin / kKeyBlock * kKeyBlock, span.end};
    // Keys that only other tiles see do no more harm than those that only other rows see, and fill up a box.
    post.readable = task.rows.size > 1 ? plan.batch().seen_by_any(task.sequence) : span;
    post.is_last = idle == kPosts;
    Barrier::arrive(&memory.post_ring.full[turn.stage]);
  }
}

/// Waits for the warp's copy_rows(), and hands them to the tensor cores.
LF_DEVICE void deliver_rows(uint64_t* full) {
  cute::cp_async_fence();
  cute::cp_async_wait<0>();
  cutlass::arch::fence_view_async_shared();
  __syncwarp();
  if (own_lane() == 0) Barrier::arrive(full);
}

/// Rows past a tile's end hold anything. No other row depends on them.
template <class T, int kColumns>
LF_DEVICE void load_queries(const Feed& feed, const Heads<const T>& heads, int size,
                            Memory<T, kColumns>& memory) {
  using Queries = Memory<T, kColumns>::Queries;
  const auto lane = static_cast<int>(own_lane());
  uint32_t phases = 0;  // A bit for each warpgroup.
  memory.for_each_post([&](const Post& post) {
    const AttentionTask& task = post.task;
    const int rows = post.blocks.is_empty() ? 0 : task.rows.size;
    // There is room for them only when the task before is nearly done.
#pragma unroll 1
    for (int y = lane; y < rows; y += kWarpSize)
      prefetch_row<kColumns>(task.row_in(heads, task.query(y)), size);
#pragma unroll 1
    for (int first = 0, warpgroup = 0; first < rows; first += kWarpgroupRows, ++warpgroup) {
      std::byte* const to = memory.queries[warpgroup];
      uint64_t* const full = &memory.query_ring.full[warpgroup];
      const int token = task.sequence.first_query + task.batch->token_of(task.rows.start + first);
      memory.query_ring.wait_until_empty({warpgroup, phases >> warpgroup & 1});
      __syncwarp();
      phases ^= 1 << warpgroup;
      if (feed.has_queries && task.rows.start % kWarpgroupRows == 0) {
        if (lane != 0) continue;
        Barrier::arrive_and_expect_tx(full, Queries::kBytes);
        load_box<Queries>(feed.queries, to, full,
                          {task.kv_head * task.group, token, task.batch->is_packed ? 0 : task.index});
        continue;
      }
#pragma unroll 1
      for (int y = 0; y < kWarpgroupRows && first + y < rows; y += kWarpSize) {
        copy_rows(Queries{shared_address(to)}, y, kWarpSize,
                  Source<T>::of_query(task, heads, first + y + lane), heads, size, std::true_type{});
      }
      deliver_rows(full);
    }
  });
}

/// For kKeys or kValues. A block comes by TMA if it is all readable and its boxes lie
/// within pages; each lane starts one.
template <class T, int kColumns>
LF_DEVICE void load_blocks(const CacheBoxes& boxes, const AttentionBatch& batch, const Heads<const T>& heads,
                           int kind, Memory<T, kColumns>& memory) {
  using Stage = Memory<T, kColumns>::Stage;
  const auto lane = static_cast<int>(own_lane());
  const int own_key = lane * boxes.keys;
  auto& ring = memory.rings[kind];
  if (boxes.keys > 0 && lane == 0) cute::prefetch_tma_descriptor(&boxes.maps[kind]);
  Turn turn;
  memory.for_each_post([&](const Post& post) {
    const AttentionTask& task = post.task;
#pragma unroll 1
    for (int32_t block = post.blocks.begin; block < post.blocks.end; block += kKeyBlock) {
      bool fits = boxes.keys > 0 && post.readable.has(block) && post.readable.has(block + kKeyBlock - 1);
      KeyPlace place{};
      if (fits && own_key < kKeyBlock) {
        place = batch.place_of(task.index, task.sequence, block + own_key);
        fits = boxes.fits(batch, place);
      }
      fits = __all_sync(kAllLanes, fits) != 0;
      std::byte* const stage = memory.stages[kind][turn.stage];
      uint64_t* const full = &ring.full[turn.stage];
      ring.wait_until_empty(turn);
      turn.advance(memory.kStages);
      if (fits) {
        if (lane == 0) Barrier::arrive_and_expect_tx(full, Stage::kBytes);
        __syncwarp();
        if (own_key < kKeyBlock)
          load_box<Stage>(boxes.maps[kind], stage + own_key * kLineBytes, full,
                          CacheBoxes::corner(task, place));
        continue;
      }
#pragma unroll 1
      for (int first = 0; first < kKeyBlock; first += kWarpSize) {
        copy_rows(Stage{shared_address(stage)}, first, kWarpSize,
                  Source<T>::of_key(task, heads, post.readable, block + first + lane), heads,
                  static_cast<int>(batch.size), std::true_type{});
      }
      deliver_rows(full);
    }
  });
}

}  // namespace lanefuse::detail::cuda::attention::hopper
