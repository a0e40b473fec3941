#pragma once

#include <lanefuse/backends/cuda/attention/tasks.h>
#include <lanefuse/backends/cuda/tuning.h>

// The kernel that joins the partials of split sequences.

namespace lanefuse::detail::cuda::attention {

/// A block for each head of each sequence, and a thread for each float of a partial. Partials come to shared
/// memory `at_once`, and threads work out a blend each, so that only multiply-adds are left to go in order.
template <class T, class Steps>
__global__ void __launch_bounds__(kMaxHeadSize + kWarpSize)
    join_kernel(const __grid_constant__ AttentionPlan plan,
                const __grid_constant__ AttentionOperands<T> operands, const __grid_constant__ Steps steps,
                int at_once) {
  extern __shared__ __align__(128) uint4 attention_memory[];
  __shared__ RunningSoftmax::Blend blends[kMaxHeadSize + kWarpSize];
  __shared__ RunningSoftmax joined;
  constexpr EitherZero<Max<float>> kGreater;
  const auto x = static_cast<int>(threadIdx.x);
  const auto size = static_cast<int>(plan.batch().size);
  const int floats = plan.batch().partial_floats();
  const int chunks = floats / kChunkElements<float>;
  const auto staged = [&](int segment) {
    return Partial{reinterpret_cast<float*>(attention_memory) + segment * floats, size};
  };
  // This kernel starts only once the tasks' has waited, so nothing but the partials is still being written.
  __threadfence();  // Or L1 might still hold an earlier call's plan.
  plan.for_each_split_row(blockIdx.x, [&](const AttentionTask& row, int segments, const auto& partial_of) {
    const Query query = row.query(0);
    T* const out = row.row_in(operands.out, query);
    const int own_floats = x % chunks * kChunkElements<float>;
    const int sharers = static_cast<int>(blockDim.x) / chunks;
    const int own_first = x / chunks < sharers ? x / chunks : at_once;
    float top = -kInfinity;
    float sum = 0;
    wait_for_earlier_kernels();
#pragma unroll 1
    for (int first = 0; first < segments; first += at_once) {
      // Zeros fill up the last run, with a blend that leaves the sums as they are.
      const int count = ::min(segments - first, at_once);
      const int filled = ceil_div(count, kJoinedInARun) * kJoinedInARun;
#pragma unroll 2
      for (int i = own_first; i < filled; i += sharers)
        copy_async(shared_address(staged(i).sums + own_floats), partial_of(first + i).sums + own_floats,
                   i < count);
      cute::cp_async_fence();
      cute::cp_async_wait<0>();
      __syncthreads();
      RunningSoftmax before{top};
      for (int i = static_cast<int>(own_lane()); i - static_cast<int>(own_lane()) < count; i += kWarpSize) {
        const float swept = Warp{}.sweep_up(kGreater, i < count ? staged(i).softmax().top : -kInfinity);
        const float earlier = Warp{}.prefix(kGreater, top, swept, static_cast<int>(own_lane()));
        if (i == x) before.top = earlier;
        top = greater_score(top, Warp{}.from_lane(swept, kWarpSize - 1));
      }
      blends[x] =
          x < count ? before.join(staged(x).softmax(), operands.scale.rate) : RunningSoftmax::Blend{1, 0};
      __syncthreads();
#pragma unroll 2
      for (int run = 0; run < filled; run += kJoinedInARun) {
#pragma unroll
        for (int i = 0; i < kJoinedInARun; ++i)
          sum = blends[run + i](sum, staged(run + i).sums[::min(x, size + 1)]);
      }
      if (x == size + 1) joined = {top, sum};
      __syncthreads();
    }
    if (x < size)
      out[x * operands.out.column_pitch] = attention_result<T>(sum, row.last_factor(operands, query, joined));
    if (__syncthreads_or(x < size && !is_usable_sum(sum) && !joined.is_spoilt()) != 0 && x < kWarpSize)
      redo_overflowed(row, operands, steps);
  });
  wait_for_earlier_kernels();  // The next kernel waits for this one alone.
}

template <class T, class Steps>
void launch_joining(CudaStream stream, const AttentionPlan& plan, const AttentionOperands<T>& operands,
                    const Steps& steps) {
  if (!plan.may_have_partials()) return;
  const AttentionBatch& batch = plan.batch();
  const int floats = batch.partial_floats();
  const int threads = ceil_div(floats, kWarpSize) * kWarpSize;
  const auto at_once = static_cast<int>(
      kJoinedInARun * std::min<int64_t>(ceil_div(batch.most_segments(), kJoinedInARun),
                                        std::min(threads, kMostStagedFloats / floats) / kJoinedInARun));
  launch<join_kernel<T, Steps>>(stream, batch.sequences * batch.heads,
                                {static_cast<unsigned>(threads), at_once * floats * sizeof(float)}, plan,
                                operands, steps, at_once);
}

}  // namespace lanefuse::detail::cuda::attention
