#pragma once

#include <lanefuse/backends/cuda/gemm/hopper_parts.h>
#include <lanefuse/backends/cuda/gemm/hopper_plan.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// The GEMM for sm_90a. A block stays on its SM and works through tiles. One warpgroup loads, with TMA or, for
// gathered tokens, cp.async; two multiply, each with a wgmma as wide as the tile's tokens need.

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
template <class T, int kSums, int kBatches>
class Producer {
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
    Barrier::arrive_and_expect_tx(full, plan_.weight_bytes + token_lines * kLineBytes);
    const int lines = plan_.lines / 2;
#pragma unroll 1
    for (int box = down_; box < 2 * plan_.warpgroups; box += plan_.down) {
      const int line = kSums == 2 && factors_.has_pairs_apart
                           ? tile.column + box / 2 * lines + box % 2 * factors_.width
                           : tile.column * kSums + box * lines;
      load_box(maps_.weights, stage + box * lines * kLineBytes, full,
               plan_.is_transposed ? int3{line, k, tile.group} : int3{k, line, tile.group},
               (1U | (plan_.down - 1U) << plan_.across) << across_);
    }
#pragma unroll 1
    for (int first = across_ * plan_.token_box; first < token_lines;
         first += plan_.across * plan_.token_box) {
      load_box(maps_.tokens, stage + plan_.weight_bytes + first * kLineBytes, full,
               {k, tile.rows.start + first, 0}, ((1U << plan_.across) - 1) << down_ * plan_.across);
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
    for (int k = 0; k < factors_.depth; k += kLineElements<T>, turn_.advance(plan_.stages)) {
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
    for (int k = 0; k < factors_.depth; k += kLineElements<T>, turn_.advance(plan_.stages)) {
      Barrier::wait(&memory_.empty[turn_.stage], turn_.phase ^ 1);
      if (owns_stage() && cute::elect_one_sync()) start_boxes(tile, k, 0);
      const uint32_t x = k + chunk * kChunkElements<T>;
      const uint32_t real = x < static_cast<uint32_t>(factors_.depth) ? real_rows : 0;
      const Shared own = place + turn_.stage * plan_.stage_bytes;
#pragma unroll
      for (int batch = 0; batch < kBatches; ++batch) {
        if (batch % 2 == 0 && batch * kBatchTokens >= tile.rows.size) break;
        copy_async(own + batch * kBatchTokens * kLineBytes, rows[batch] + x, (real >> batch & 1) != 0);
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

/// Starts one stage's products.
template <class T, int kSlabs, int kTokens, bool kTransposed>
LF_DEVICE void start_products(auto& sums, uint64_t weights, uint64_t tokens, bool is_first) {
  using cute::SM90::GMMA::Major;
  using Mma = decltype(cute::SM90::GMMA::ss_op_selector<CutlassType<T>, CutlassType<T>, float,
                                                        cute::Shape<cute::_64, cute::Int<kTokens>, cute::_16>,
                                                        kTransposed ? Major::MN : Major::K, Major::K>());
  constexpr int kStepChunks = kTransposed ? 16 * kLineChunks : 2;
  cute::warpgroup_arrive();
#pragma unroll
  for (int step = 0; step < kLineChunks / 2; ++step) {
    const auto earlier = static_cast<cute::SM90::GMMA::ScaleOut>(!is_first || step > 0);
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      with_indices<kTokens / 2>([&](auto... i) {
        Mma::fma(weights + slab * kSlabLines * kLineChunks + step * kStepChunks, tokens + 2 * step,
                 sums[slab][i]..., earlier);
      });
    }
  }
  cute::warpgroup_commit_batch();
}

/// A multiplying warpgroup.
template <class T, int kBatches>
class Consumer {
 public:
  LF_DEVICE Consumer(const Factors<T>& factors, const Plan& plan, Memory& memory)
      : factors_(factors), plan_(plan), memory_(memory) {}

  template <class Epilogue>
  LF_DEVICE void run(const Epilogue& epilogue) const {
    Fragments<kBatches> sums = {};
    for (uint32_t phase = 0;; phase ^= 1) {
      Barrier::wait(&memory_.work_posted[warpgroup_], phase);
      const Work work = Warp{}.from_lane(memory_.work[warpgroup_], 0);
      Barrier::arrive(&memory_.work_taken[warpgroup_]);
      if (work.exists == 0) return pass_turn();
      const int batches = ceil_div(work.tile.rows.size, kBatchTokens);
      if (token_granule(plan_.lines, plan_.is_transposed) == kBatchTokens) {
        with_constant<1, kBatches + 1>(
            batches, [&](auto used) { multiply<2, used.value * kBatchTokens, false>(sums, work.first); });
      } else {
        with_constant<1, kBatches / 2 + 1>(ceil_div(batches, 2), [&](auto used) {
          constexpr int kTokens = 2 * used.value * kBatchTokens;
          plan_.is_transposed ? multiply<2, kTokens, true>(sums, work.first)
                              : multiply<1, kTokens, false>(sums, work.first);
        });
      }
      store_fragments<kBatches>(epilogue, factors_, sums,
                                {work.tile,
                                 plan_.lines,
                                 0,
                                 kBatchTokens,
                                 {warpgroup_ + 1, kWarpgroupThreads},
                                 threadIdx.x % kWarpSize},
                                memory_.staging[warpgroup_]);
    }
  }

 private:
  /// Waiting for a stage any sooner, the other could mistake an earlier phase of its barrier for its own.
  LF_DEVICE void pass_turn() const {
    if (plan_.warpgroups == 1 && threadIdx.x % kWarpgroupThreads == 0)
      Barrier::arrive(&memory_.work_posted[1 - warpgroup_]);
  }

  LF_DEVICE void release(int stage, bool exists) const {
    const uint32_t block = threadIdx.x % kWarpSize;
    cutlass::arch::ClusterBarrier::arrive(&memory_.empty[stage], block,
                                          exists && block < ::min(plan_.blocks, 2U));
  }

  template <int kSlabs, int kTokens, bool kTransposed>
  LF_DEVICE void multiply(Fragments<kBatches>& sums, Turn turn) const {
    const auto fence_sums = [&] {
#pragma unroll
      for (int i = 0; i < kSlabs * kTokens / 2; ++i)
        cute::warpgroup_fence_operand(sums[i / (kTokens / 2)][i % (kTokens / 2)]);
    };
    const uint32_t first = chunk_number(shared_address(memory_.stages));
    const uint32_t weights = first + (plan_.warpgroups == 1 ? 0 : warpgroup_ * plan_.lines * kLineChunks);
    const uint32_t tokens = first + plan_.weight_bytes / kChunkBytes;
    const uint32_t stage_chunks = plan_.stage_bytes / kChunkBytes;
    int held = 0;  // The stage whose products may still be running.
    int k = 0;
    fence_sums();
#pragma unroll 1
    do {
      Barrier::wait(&memory_.full[turn.stage], turn.phase);
      // cp.async writes as ordinary stores do.
      if (factors_.gather.data != nullptr) cutlass::arch::fence_view_async_shared();
      const uint32_t offset = turn.stage * stage_chunks;
      start_products<T, kSlabs, kTokens, kTransposed>(sums, descriptor(weights + offset),
                                                      descriptor(tokens + offset), k == 0);
      const int earlier = std::exchange(held, turn.stage);
      turn.advance(plan_.stages);
      cute::warpgroup_wait<1>();
      release(earlier, k > 0);
    } while ((k += kLineElements<T>) < factors_.depth);
    pass_turn();
    cute::warpgroup_wait<0>();
    fence_sums();
    release(held, true);
  }

  const Factors<T>& factors_;
  const Plan& plan_;
  Memory& memory_;
  int warpgroup_ = Warp{}.from_lane(static_cast<int>(threadIdx.x / kWarpgroupThreads) - 1, 0);
};

template <class T>
LF_DEVICE void set_up(const Maps& maps, const Factors<T>& factors, const Plan& plan, Memory& memory) {
  const bool gathers = factors.gather.data != nullptr;
  const unsigned i = threadIdx.x;
  if (i < kMostStages) {
    cute::initialize_barrier(memory.full[i], 1 + (gathers ? kWarpgroupThreads : 0));
    cute::initialize_barrier(memory.empty[i], kWarps * plan.warpgroups * plan.blocks);
  }
  if (i < 2) {
    cute::initialize_barrier(memory.work_posted[i], 3 - plan.warpgroups);
    cute::initialize_barrier(memory.work_taken[i], kWarpgroupThreads);
  }
  if (i == kWarpSize) cute::prefetch_tma_descriptor(&maps.weights);
  if (i == kWarpSize && !gathers) cute::prefetch_tma_descriptor(&maps.tokens);
  cutlass::arch::fence_barrier_init();
}

template <class T, class Epilogue>
__global__ void __launch_bounds__(kHasWgmma ? kThreads : 1, 1)
    gemm_kernel(const __grid_constant__ Maps maps, const __grid_constant__ Factors<T> factors,
                const __grid_constant__ Epilogue epilogue, const __grid_constant__ Plan plan,
                const __grid_constant__ Tiles tiles) {
  if constexpr (kHasWgmma) {
    extern __shared__ __align__(alignof(Memory)) uint4 hopper_memory[];
    auto& memory = *reinterpret_cast<Memory*>(hopper_memory);
    const auto synchronise_cluster = [&] { plan.blocks > 1 ? cute::cluster_sync() : __syncthreads(); };
    set_up(maps, factors, plan, memory);
    warm_up(epilogue);
    synchronise_cluster();
    if (threadIdx.x < kWarpgroupThreads) {
      cutlass::arch::warpgroup_reg_dealloc<56>();
      Producer<T, Epilogue::kSums, kBatchesWith<Epilogue>>(maps, factors, plan, memory).run(tiles);
    } else {
      cutlass::arch::warpgroup_reg_alloc<224>();
      wait_for_earlier_kernels();
      Consumer<T, kBatchesWith<Epilogue>>(factors, plan, memory).run(epilogue);
    }
    if (plan.blocks > 1) cute::cluster_sync();  // The other blocks may still signal this one's barriers.
  }
}

}  // namespace lanefuse::detail::cuda::hopper
