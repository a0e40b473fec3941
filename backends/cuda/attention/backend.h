#pragma once

#include <lanefuse/backends/cuda/attention/kernels.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

namespace lanefuse::detail {
namespace cuda::attention {

template <class Shape, class T, class Steps>
void run(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
         const AttentionOperands<T>& operands, const Steps& steps) {
  constexpr auto kKernel = tasks_kernel<Shape, Steps>;
  const AttentionPlan plan(batch, scratch, Shape::kRows, true);
  const Block block{Shape::kThreads, Shape::kSharedBytes};
  launch<plan_kernel<PlanningWarp>>(stream, 1, {PlanningWarp::kSize}, plan);
  launch<kKernel>(stream, std::clamp<int64_t>(resident_blocks<kKernel>(stream, block), 1, plan.most_tasks()),
                  block, plan, operands, steps);
  if (plan.may_have_partials())
    launch<join_kernel<T>>(stream, batch.sequences * batch.heads, {static_cast<unsigned>(batch.size)}, plan,
                           operands);
}

}  // namespace cuda::attention

template <>
struct AttentionBackend<CudaStream> {
  template <class T, class Steps>
  static void attend(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
                     const AttentionOperands<T>& operands, const Steps& steps) {
    using namespace cuda::attention;
    if (batch.size <= 64) return run<Shape<T, 64>>(stream, scratch, batch, operands, steps);
    if (batch.size <= 128) return run<Shape<T, 128>>(stream, scratch, batch, operands, steps);
    run<Shape<T, kMaxHeadSize>>(stream, scratch, batch, operands, steps);
  }
};

}  // namespace lanefuse::detail
