#pragma once

#include <lanefuse/backends/cuda/attention/loading.h>
#include <lanefuse/core/execution_model/attention/overflow.h>

// How a GPU plans attention's tasks, and how its blocks take them.

namespace lanefuse::detail::cuda::attention {

/// With two rounds of tiles in a band, the last band's longest task doesn't outlast the others. With more, a
/// band's keys would not stay in L2.
inline AttentionTiling tiling_for(int rows, int resident_blocks) { return {rows, 2 * resident_blocks, true}; }

/// The Team that makes a plan.
struct PlanningBlock {
  static constexpr int kSize = 256;

  static LF_DEVICE int lane() { return static_cast<int>(threadIdx.x); }
  static LF_DEVICE bool all(bool flag) { return __syncthreads_and(flag) != 0; }
  static LF_DEVICE int64_t take(int64_t& counter, int64_t count) {
    RunningTotal<int64_t> before{counter};
    std::array start{count};
    __syncthreads();  // A new Team starts over in the shared memory that the last one read.
    Team<1, TeamSize::kWholeWarps>().prefixes(Sum<int64_t>{}, start, before);
    counter = before.total;
    return start[0];
  }
};

template <class Team>
__global__ void __launch_bounds__(Team::kSize) plan_kernel(const __grid_constant__ AttentionPlan plan) {
  warm_up(plan);
  wait_for_earlier_kernels();
  plan.make(Team{});
}

template <class Team = PlanningBlock>
void launch_planning(CudaStream stream, const AttentionPlan& plan) {
  launch<plan_kernel<Team>>(stream, 1, {Team::kSize}, plan);
}

/// A block starts with the task of its own number, and then takes the next that is free, since tasks are far
/// from even.
LF_DEVICE int64_t next_ticket(const AttentionPlan& plan) {
  return gridDim.x + atomicAdd(reinterpret_cast<unsigned long long*>(plan.tickets()), 1ULL);
}

/// One warp calls this, for a row whose sums are out of range.
template <class T>
LF_DEVICE void redo_overflowed(const AttentionTask& row, const AttentionOperands<T>& operands,
                               const auto& steps) {
  if constexpr (kMayOverflow<T>) {
    __syncwarp();  // The row's first results are stored before these.
    redo_in_doubles<kWarpSize>(Warp{}, row, operands, steps);
  }
}

/// Calls `run(task)`, which gives whether one of this thread's rows is polluted, for each of a block's tasks.
/// All its threads call this.
LF_DEVICE void for_each_task(const AttentionPlan& plan, const auto& operands, const auto& steps,
                             const auto& run) {
  __shared__ int64_t ticket;
  for (int64_t number = blockIdx.x; plan.is_fixed() || number < plan.tasks(); number = ticket) {
    const AttentionTask whole = plan.is_fixed() ? plan.fixed_task(blockIdx.x) : plan[number];
    if (whole.rows.size == 0) return;
    AttentionTask task = whole;
    for (int y = 0;; ++y) {
      const bool is_polluted = __syncthreads_or(run(task)) != 0;
      if (is_polluted && task.is_one_whole_row() && threadIdx.x < kWarpSize)
        redo_overflowed(task, operands, steps);
      if (y == 0 ? !is_polluted || whole.rows.size == 1 : y == whole.rows.size) break;
      task = whole.alone(y);
    }
    if (plan.is_fixed()) return;
    if (threadIdx.x == 0) ticket = next_ticket(plan);
    __syncthreads();
  }
}

}  // namespace lanefuse::detail::cuda::attention
