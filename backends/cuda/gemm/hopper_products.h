#pragma once

#include <lanefuse/backends/cuda/gemm/hopper_feed.h>

// A warpgroup's products with weights that lie in shared memory as the tensor cores take them.

namespace lanefuse::detail::cuda::hopper {

/// No instruction moves across this with these registers.
template <int kCount>
LF_DEVICE void fence_registers(auto* registers) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) cute::warpgroup_fence_operand(registers[i]);
}

template <int kSlabs, int kTokens>
LF_DEVICE void fence_sums(auto& sums) {
#pragma unroll
  for (int slab = 0; slab < kSlabs; ++slab) fence_registers<kTokens / 2>(sums[slab]);
}

/// Starts one stage's products.
template <class T, int kSlabs, int kTokens, bool kTransposed>
LF_DEVICE void start_products(auto& sums, uint64_t weights, uint64_t tokens, bool is_first) {
  using cute::SM90::GMMA::Major;
  using Mma = decltype(cute::SM90::GMMA::ss_op_selector<
                       CutlassType<T>, CutlassType<T>, float,
                       cute::Shape<cute::_64, cute::Int<kTokens>, cute::Int<2 * kChunkElements<T>>>,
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

template <int kSlabs, int kTokens, bool kTransposed, class T>
LF_DEVICE void multiply_in_width(const Stages& stages, const Factors<T>& factors, Turn turn, auto& sums) {
  const Plan& plan = stages.plan();
  const uint32_t first = chunk_number(stages.first());
  const uint32_t weights = first + stages.lines_before() * kLineChunks;
  const uint32_t tokens = first + plan.weight_bytes / kChunkBytes;
  const uint32_t stage_chunks = plan.stage_bytes / kChunkBytes;
  int held = 0;  // The stage whose products may still be running.
  int k = 0;
  fence_sums<kSlabs, kTokens>(sums);
#pragma unroll 1
  do {
    stages.acquire(turn, factors.gather.data != nullptr);
    const uint32_t offset = turn.stage * stage_chunks;
    start_products<T, kSlabs, kTokens, kTransposed>(sums, descriptor(weights + offset),
                                                    descriptor(tokens + offset), k == 0);
    const int earlier = std::exchange(held, turn.stage);
    turn.advance(plan.stages);
    cute::warpgroup_wait<1>();
    stages.release(earlier, k > 0);
  } while ((k += kLineElements<T>) < factors.depth);
  stages.pass_turn();
  cute::warpgroup_wait<0>();
  fence_sums<kSlabs, kTokens>(sums);
  stages.release(held, true);
}

template <int kBatches, class T>
LF_DEVICE void multiply(const Stages& stages, const Factors<T>& factors, const Work& work,
                        Fragments<kBatches>& sums) {
  const Plan& plan = stages.plan();
  const int batches = ceil_div(work.tile.rows.size, kBatchTokens);
  if (token_granule(plan.lines, plan.is_transposed) == kBatchTokens) {
    with_constant<1, kBatches + 1>(batches, [&](auto used) {
      multiply_in_width<2, used.value * kBatchTokens, false>(stages, factors, work.first, sums);
    });
  } else {
    with_constant<1, kBatches / 2 + 1>(ceil_div(batches, 2), [&](auto used) {
      constexpr int kTokens = 2 * used.value * kBatchTokens;
      plan.is_transposed ? multiply_in_width<2, kTokens, true>(stages, factors, work.first, sums)
                         : multiply_in_width<1, kTokens, false>(stages, factors, work.first, sums);
    });
  }
}

}  // namespace lanefuse::detail::cuda::hopper
