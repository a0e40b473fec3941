#pragma once

#include <lanefuse/backends/cuda/attention/hopper.h>
#include <lanefuse/backends/cuda/attention/join.h>
#include <lanefuse/backends/cuda/gemm/tiles.h>

// The host's side of attention's Hopper kernel.

namespace lanefuse::detail::cuda::attention::hopper {

template <int kColumns, class Steps, class T>
bool can_run(CudaStream stream, const AttentionBatch& batch, const AttentionOperands<T>& operands) {
  return have_whole_chunks(operands, batch.size) && has_whole_chunks(operands.out, batch.size) &&
         has_wgmma_code<attention_kernel<T, kColumns, Steps>>(stream);
}

template <class T>
Feed feed_of(const AttentionBatch& batch, const AttentionOperands<T>& operands) {
  Feed feed{CacheBoxes::of(batch, operands)};
  const Heads<const T>& q = operands.q;
  const int64_t group = batch.heads / batch.kv_heads;
  feed.has_queries = kWarpgroupRows % group == 0 &&
                     describe(feed.queries, q.data,
                              {batch.size, batch.heads, batch.tokens, batch.is_packed ? 1 : batch.sequences},
                              {q.head_pitch, q.token_pitch, q.outer_pitch}, group, kWarpgroupRows / group);
  return feed;
}

template <int kColumns, class T, class Steps>
void run(CudaStream stream, const Scratch& scratch, const AttentionBatch& batch,
         const AttentionOperands<T>& operands, const Steps& steps) {
  const DeviceScope scope(stream);  // Describing the operands needs a context too.
  const int resident = multiprocessors(stream);
  const AttentionPlan plan(batch, scratch, tiling_for(kRows, resident));
  const Feed feed = feed_of(batch, operands);
  launch_planning(stream, plan);
  launch<attention_kernel<T, kColumns, Steps>>(stream, std::min<int64_t>(resident, plan.most_tasks()),
                                               {kThreads, sizeof(Memory<T, kColumns>)}, feed, plan, operands,
                                               steps);
  launch_joining(stream, plan, operands, steps);
}

}  // namespace lanefuse::detail::cuda::attention::hopper
