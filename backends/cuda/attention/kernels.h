#pragma once

#include <lanefuse/backends/cuda/attention/tile.h>

// Attention's three kernels: one plans, one runs the tasks, and one joins what split sequences left.

namespace lanefuse::detail::cuda::attention {

/// The Team that makes a plan.
struct PlanningWarp {
  static constexpr int kSize = kWarpSize;

  static LF_DEVICE int lane() { return Warp{}.lane(); }
  static LF_DEVICE bool all(bool flag) { return __all_sync(kAllLanes, flag) != 0; }
  static LF_DEVICE int64_t take(int64_t& counter, int64_t count) {
    const Sum<int64_t> sum;
    const int64_t swept = Warp{}.sweep_up(sum, count);
    const int64_t before = Warp{}.prefix(sum, counter, swept, lane());
    counter += Warp{}.from_lane(swept, kSize - 1);
    return before;
  }
};

template <class Team>
__global__ void __launch_bounds__(Team::kSize) plan_kernel(const __grid_constant__ AttentionPlan plan) {
  wait_for_earlier_kernels();
  plan.make(Team{});
}

/// Blocks take the next task as they come free, since tasks are far from even.
template <class Shape, class Steps>
__global__ void __launch_bounds__(Shape::kThreads)
    tasks_kernel(const __grid_constant__ AttentionPlan plan,
                 const __grid_constant__ AttentionOperands<typename Shape::T> operands,
                 const __grid_constant__ Steps steps) {
  extern __shared__ __align__(128) uint4 attention_memory[];
  __shared__ int64_t ticket;
  wait_for_earlier_kernels();
  for (int64_t number = blockIdx.x; number < plan.tasks(); number = ticket) {
    const AttentionTask whole = plan[number];
    AttentionTask task = whole;
    for (int y = 0;; ++y) {
      const bool is_polluted =
          Tile<Shape, Steps>(task, operands, steps).run(shared_address(attention_memory));
      if (y == 0 ? __syncthreads_or(is_polluted) == 0 || whole.rows.size == 1 : y == whole.rows.size) break;
      task = whole.alone(y);
    }
    if (threadIdx.x == 0)
      ticket = gridDim.x + atomicAdd(reinterpret_cast<unsigned long long*>(plan.tickets()), 1ULL);
    __syncthreads();
  }
}

/// A block for each head of each sequence, and a thread for each column.
template <class T>
__global__ void __launch_bounds__(kMaxHeadSize)
    join_kernel(const __grid_constant__ AttentionPlan plan,
                const __grid_constant__ AttentionOperands<T> operands) {
  const auto x = static_cast<int>(threadIdx.x);
  wait_for_earlier_kernels();
  plan.for_each_split_row(blockIdx.x, [&](const AttentionTask& row, int segments, const auto& partial_of) {
    RunningSoftmax softmax;
    float sum = 0;
#pragma unroll 8
    for (int segment = 0; segment < segments; ++segment) {
      const Partial partial = partial_of(segment);
      sum = softmax.join(partial.softmax())(sum, partial.sums[x]);
    }
    const Query query = row.query(0);
    row.row_in(operands.out, query)[x * operands.out.column_pitch] =
        attention_result<T>(sum, row.last_factor(operands, query, softmax));
  });
}

}  // namespace lanefuse::detail::cuda::attention
