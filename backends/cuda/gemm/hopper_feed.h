#pragma once

#include <lanefuse/backends/cuda/gemm/hopper_parts.h>
#include <lanefuse/backends/cuda/gemm/hopper_plan.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// The Hopper kernel's stages: how one warpgroup fills them, and how the others take them.

namespace lanefuse::detail::cuda::hopper {

inline constexpr int kThreads = 3 * kWarpgroupThreads;
inline constexpr int kWarps = kWarpgroupThreads / kWarpSize;

struct Maps {
  CUtensorMap weights;  ///< A box is half of a warpgroup's lines: with pairs apart, its gates or its ups.
  CUtensorMap tokens;
};

/// What a warpgroup does next.
struct Work {
  GemmTile tile;  // With its own columns and its block's tokens, which may be none.
  Turn first;
  int exists;
};

struct alignas(1024) Memory {
  std::byte stages[kBytesForStages];
  Staging staging[2];
  uint64_t full[kMostStages];
  uint64_t empty[kMostStages];
  uint64_t work_posted[2];  // When they take turns, also that the other is about to leave the tensor cores.
  uint64_t work_taken[2];
  Work work[2];
};

/// A box of an operand, for this block alone or for those of the cluster in `sharers`.
LF_DEVICE void load_box(const CUtensorMap& map, void* to, uint64_t* full, int3 from, unsigned sharers) {
  constexpr auto kHint = static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
  if ((sharers & (sharers - 1)) == 0) {
    cute::SM90_TMA_LOAD_3D::copy(&map, full, kHint, to, from.x, from.y, from.z);
  } else {
    cute::SM90_TMA_LOAD_MULTICAST_3D::copy(&map, full, sharers, kHint, to, from.x, from.y, from.z);
  }
}

/// The loading warpgroup.
template <class Operands, int kSums, int kBatches>
class Producer {
  using T = typename Operands::Element;
  static constexpr int kDepth = HasCodes<Operands> ? kCodedDepth : kLineElements<T>;  // Of a stage.
  static constexpr int kParts = kDepth / kLineElements<T>;

 public:
  LF_DEVICE Producer(const Maps& maps, const Factors<T>& factors, const Plan& plan, Memory& memory)
      : maps_(maps), factors_(factors), plan_(plan), memory_(memory) {}

  /// A dense GEMM's first tile is found while earlier kernels still run.
  LF_DEVICE void run(const Tiles& tiles) {
    if (threadIdx.x == 0 && plan_.warpgroups == 1)
      Barrier::arrive(&memory_.work_posted[0]);  // The first turn.
    if (!factors_.groups.is_dense()) wait_for_earlier_kernels();
    const TileFinder finder(factors_.groups, tiles);
    const int halvings = plan_.blocks / 2;
    for (uint32_t index = blockIdx.x >> halvings;; index += gridDim.x >> halvings) {
      GemmTile tile = finder[index];
      const bool exists = tile.rows.size > 0;
      if (plan_.down == 2) {
        const int first = ::min(tile.rows.size, ceil_div(tile.rows.size, 2 * kBatchTokens) * kBatchTokens);
        tile.rows = down_ == 0 ? Group{tile.rows.start, first}
                               : Group{tile.rows.start + first, tile.rows.size - first};
      }
      tile.column += across_ * plan_.warpgroups * plan_.lines / kSums;
      for (int i = 0; i < (exists ? plan_.warpgroups : 2); ++i)
        post({{tile.rows, tile.group, tile.column + i * plan_.lines / kSums}, turn_, exists});
      if (!exists) return;
      factors_.gather.data != nullptr ? load_and_gather(tile) : load(tile, index == blockIdx.x >> halvings);
    }
  }

 private:
  /// The warpgroups get the posts in turns.
  LF_DEVICE void post(const Work& work) {
    const uint32_t to = posts_ % 2;
    if (threadIdx.x == 0) {
      Barrier::wait(&memory_.work_taken[to], posts_ / 2 % 2 ^ 1);
      memory_.work[to] = work;
      Barrier::arrive(&memory_.work_posted[to]);
    }
    __syncwarp();
    ++posts_;
  }

  /// One thread starts this block's share of a stage.
  LF_DEVICE void start_boxes(const GemmTile& tile, int k, int token_lines) const {
    std::byte* const stage = memory_.stages + turn_.stage * plan_.stage_bytes;
    uint64_t* const full = &memory_.full[turn_.stage];
    Barrier::arrive_and_expect_tx(full, plan_.weight_bytes + kParts * token_lines * kLineBytes);
    const int line_bytes = HasCodes<Operands> ? plan_.line_bytes : kLineBytes;
    const int x = HasCodes<Operands> ? k / kDepth * line_bytes : k;
    const int lines = plan_.lines / 2;
#pragma unroll 1
    for (int box = down_; box < 2 * plan_.warpgroups; box += plan_.down) {
      const int line = kSums == 2 && factors_.has_pairs_apart
                           ? tile.column + box / 2 * lines + box % 2 * factors_.width
                           : tile.column * kSums + box * lines;
      load_box(maps_.weights, stage + box * lines * line_bytes, full,
               plan_.is_transposed ? int3{line, k, tile.group} : int3{x, line, tile.group},
               (1U | (plan_.down - 1U) << plan_.across) << across_);
    }
#pragma unroll 1
    for (int first = across_ * plan_.token_box; first < token_lines;
         first += plan_.across * plan_.token_box) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        load_box(maps_.tokens, stage + plan_.weight_bytes + (part * plan_.tokens + first) * kLineBytes, full,
                 {k + part * kLineElements<T>, tile.rows.start + first, 0},
                 ((1U << plan_.across) - 1) << down_ * plan_.across);
      }
    }
  }

  /// A warp takes longer to start a small stage than the tensor cores do to use it, so each has its own
  /// stages.
  [[nodiscard]] LF_DEVICE bool owns_stage() const { return turn_.stage % kWarps == warp_; }

  LF_DEVICE void load(const GemmTile& tile, bool is_first) {
    int token_lines = 0;
    while (token_lines < tile.rows.size) token_lines += plan_.token_box;
    if (is_first && factors_.groups.is_dense()) wait_for_earlier_kernels();
#pragma unroll 1
    for (int k = 0; k < factors_.depth; k += kDepth, turn_.advance(plan_.stages)) {
      if (!owns_stage()) continue;
      Barrier::wait(&memory_.empty[turn_.stage], turn_.phase ^ 1);
      if (cute::elect_one_sync()) start_boxes(tile, k, token_lines);
    }
  }

  LF_DEVICE void load_and_gather(const GemmTile& tile) {
    const uint32_t line = threadIdx.x / kLineChunks;
    const uint32_t chunk = threadIdx.x % kLineChunks;
    const T* rows[kBatches];
    uint32_t real_rows = 0;  // A bit for each. The others are zeros.
#pragma unroll
    for (int batch = 0; batch < kBatches; ++batch) {
      const int token = batch * kBatchTokens + static_cast<int>(line);
      rows[batch] = token < tile.rows.size ? factors_.row(tile.rows.start + token) : nullptr;
      real_rows |= rows[batch] != nullptr ? 1U << batch : 0;
    }
    const Shared place = shared_address(memory_.stages) + plan_.weight_bytes + swizzled(line, chunk);
#pragma unroll 1
    for (int k = 0; k < factors_.depth; k += kDepth, turn_.advance(plan_.stages)) {
      Barrier::wait(&memory_.empty[turn_.stage], turn_.phase ^ 1);
      if (owns_stage() && cute::elect_one_sync()) start_boxes(tile, k, 0);
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const uint32_t x = k + part * kLineElements<T> + chunk * kChunkElements<T>;
        const uint32_t real = x < static_cast<uint32_t>(factors_.depth) ? real_rows : 0;
        const Shared own = place + turn_.stage * plan_.stage_bytes + part * plan_.tokens * kLineBytes;
#pragma unroll
        for (int batch = 0; batch < kBatches; ++batch) {
          if ((HasCodes<Operands> || batch % 2 == 0) && batch * kBatchTokens >= tile.rows.size) break;
          copy_async(own + batch * kBatchTokens * kLineBytes, rows[batch] + x, (real >> batch & 1) != 0);
        }
      }
      cutlass::arch::cpasync_barrier_arrive_noinc(&memory_.full[turn_.stage]);
    }
  }

  const Maps& maps_;
  const Factors<T>& factors_;
  const Plan& plan_;
  Memory& memory_;
  // Through a shuffle, so that nvcc knows it to be uniform.
  int warp_ = Warp{}.from_lane(static_cast<int>(threadIdx.x / kWarpSize), 0);
  int across_ = static_cast<int>(cute::block_rank_in_cluster()) & (plan_.across - 1);
  int down_ = static_cast<int>(cute::block_rank_in_cluster()) >> (plan_.across - 1);
  Turn turn_;
  uint32_t posts_ = 0;
};

/// A multiplying warpgroup's side of the ring.
class Stages {
 public:
  LF_DEVICE Stages(const Plan& plan, Memory& memory) : plan_(plan), memory_(memory) {}

  [[nodiscard]] LF_DEVICE const Plan& plan() const { return plan_; }
  [[nodiscard]] LF_DEVICE int warpgroup() const { return warpgroup_; }
  [[nodiscard]] LF_DEVICE Crew crew() const { return {warpgroup_ + 1, kWarpgroupThreads}; }

  /// Where the first stage starts, and how many lines of weights come before this warpgroup's.
  [[nodiscard]] LF_DEVICE Shared first() const { return shared_address(memory_.stages); }
  [[nodiscard]] LF_DEVICE int lines_before() const {
    return plan_.warpgroups == 1 ? 0 : warpgroup_ * plan_.lines;
  }

  LF_DEVICE void acquire(Turn turn, bool is_gathered) const {
    Barrier::wait(&memory_.full[turn.stage], turn.phase);
    if (is_gathered) cutlass::arch::fence_view_async_shared();  // cp.async writes as ordinary stores do.
  }

  LF_DEVICE void release(int stage, bool exists) const {
    const uint32_t block = threadIdx.x % kWarpSize;
    cutlass::arch::ClusterBarrier::arrive(&memory_.empty[stage], block,
                                          exists && block < ::min(plan_.blocks, 2U));
  }

  /// Waiting for a stage any sooner, the other could mistake an earlier phase of its barrier for its own.
  LF_DEVICE void pass_turn() const {
    if (plan_.warpgroups == 1 && threadIdx.x % kWarpgroupThreads == 0)
      Barrier::arrive(&memory_.work_posted[1 - warpgroup_]);
  }

 private:
  const Plan& plan_;
  Memory& memory_;
  int warpgroup_ = Warp{}.from_lane(static_cast<int>(threadIdx.x / kWarpgroupThreads) - 1, 0);
};

}  // namespace lanefuse::detail::cuda::hopper
