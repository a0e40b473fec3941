#pragma once

#include <lanefuse/backends/cuda/gemm/hopper_codes.h>

// The GEMM for sm_90a. A block stays on its SM and works through tiles. One warpgroup loads, with TMA or, for
// gathered tokens, cp.async; two multiply, each with a wgmma as wide as the tile's tokens need.

namespace lanefuse::detail::cuda::hopper {

/// A multiplying warpgroup.
template <int kBatches>
LF_DEVICE void consume(const auto& factors, const auto& epilogue, const Plan& plan, Memory& memory) {
  const Stages stages(plan, memory);
  const int warpgroup = stages.warpgroup();
  Fragments<kBatches> sums = {};
  for (uint32_t phase = 0;; phase ^= 1) {
    Barrier::wait(&memory.work_posted[warpgroup], phase);
    const Work work = Warp{}.from_lane(memory.work[warpgroup], 0);
    Barrier::arrive(&memory.work_taken[warpgroup]);
    if (work.exists == 0) return stages.pass_turn();
    multiply<kBatches>(stages, factors, work, sums);
    store_fragments<kBatches>(
        epilogue, factors, sums,
        {work.tile, plan.lines, 0, kBatchTokens, stages.crew(), threadIdx.x % kWarpSize},
        memory.staging[warpgroup]);
  }
}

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

template <class Operands, class Epilogue>
__global__ void __launch_bounds__(kHasWgmma ? kThreads : 1, 1)
    gemm_kernel(const __grid_constant__ Maps maps, const __grid_constant__ Operands factors,
                const __grid_constant__ Epilogue epilogue, const __grid_constant__ Plan plan,
                const __grid_constant__ Tiles tiles) {
  if constexpr (kHasWgmma) {
    constexpr int kBatches = HasCodes<Operands> ? kCodedBatches : kBatchesWith<Epilogue>;
    extern __shared__ __align__(alignof(Memory)) uint4 hopper_memory[];
    auto& memory = *reinterpret_cast<Memory*>(hopper_memory);
    const auto synchronise_cluster = [&] { plan.blocks > 1 ? cute::cluster_sync() : __syncthreads(); };
    set_up(maps, factors, plan, memory);
    warm_up(epilogue);
    synchronise_cluster();
    if (threadIdx.x < kWarpgroupThreads) {
      cutlass::arch::warpgroup_reg_dealloc<56>();
      Producer<Operands, Epilogue::kSums, kBatches>(maps, factors, plan, memory).run(tiles);
    } else {
      cutlass::arch::warpgroup_reg_alloc<224>();
      wait_for_earlier_kernels();
      consume<kBatches>(factors, epilogue, plan, memory);
    }
    if (plan.blocks > 1) cute::cluster_sync();  // The other blocks may still signal this one's barriers.
  }
}

}  // namespace lanefuse::detail::cuda::hopper
