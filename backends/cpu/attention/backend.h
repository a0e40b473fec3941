#pragma once

#include <atomic>

#include <lanefuse/backends/cpu/attention/tile.h>
#include <lanefuse/backends/cpu/gemm/units.h>
#include <lanefuse/backends/cpu/runtime/threads.h>

namespace lanefuse::detail {
namespace cpu::inline HWY_NAMESPACE {

template <class T>
LANEFUSE_DETAIL_FLATTEN void join_partials(const AttentionPlan& plan, const AttentionOperands<T>& operands,
                                           const ErasedSteps& steps, int64_t item) {
  plan.for_each_split_row(item, [&](const AttentionTask& row, int segments, const auto& partial_of) {
    std::array<float, kMaxHeadSize> sums{};
    std::array<float, kMaxHeadSize> later{};
    RunningSoftmax softmax;
    for (int segment = 0; segment < segments; ++segment) {
      const Partial partial = partial_of(segment);
      const auto blend = softmax.join(partial.softmax(), operands.scale.rate);
      std::copy_n(partial.sums, partial.size, later.data());
      change_row(sums.data(), partial.size,
                 [&](int x, Lanes<float> own) { return blend(own, Lanes<float>::load(&later[x])); });
    }
    store_results(row, operands, 0, softmax, sums.data());
    const auto out_of_range = std::ranges::count_if(std::span(sums).first(plan.batch().size),
                                                    [](float sum) { return !is_usable_sum(sum); });
    if (out_of_range > 0 && !softmax.is_spoilt()) redo_overflowed(row, operands, steps);
  });
}

/// In products of two elements.
struct AttentionWork {
  double all = 0;
  double of_longest_head = 0;  ///< For one head of one sequence's keys.

  explicit AttentionWork(const AttentionBatch& batch) {
    for (int32_t index = 0; index < batch.count(); ++index) {
      const Sequence sequence = batch.sequence(index, true);
      const KeyRange seen = batch.seen_by_any(sequence);
      const double own = 2.0 * static_cast<double>(sequence.queries * batch.heads * batch.size) *
                         (seen.end - seen.begin + 1);
      all += own;
      of_longest_head = std::max(of_longest_head, own / static_cast<double>(batch.kv_heads));
    }
  }
};

template <class Unit, class T>
void attend_with(CpuStream stream, const Scratch& scratch, const AttentionBatch& batch,
                 const AttentionOperands<T>& operands, const ErasedSteps& steps) {
  const AttentionWork work(batch);
  const int threads = team_size(stream, static_cast<int64_t>(std::min(work.all * kBytesForAProduct, 1e18)));
  const bool splits = threads > 1 && work.of_longest_head * threads * kHeadsForAThread > work.all;
  const AttentionPlan plan(batch, scratch, {attention_tile_rows<Unit>(batch.size), 1, splits});
  plan.make(OneThread{});
  std::atomic<int64_t> next = 0;
  parallel_for(threads, std::min<int64_t>(threads, plan.tasks()), [&](int64_t /*begin*/, int64_t /*end*/) {
    AttentionTile<Unit, T> tile(operands, steps, static_cast<int>(batch.size));
    for (int64_t number = next++; number < plan.tasks(); number = next++) tile.run(plan[number]);
  });
  if (!plan.may_have_partials()) return;
  const int64_t bytes = plan.tasks() * batch.heads / batch.kv_heads * batch.size * int64_t{sizeof(float)};
  parallel_for(team_size(stream, bytes), batch.sequences * batch.heads, [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) join_partials(plan, operands, steps, item);
  });
}

}  // namespace cpu::inline HWY_NAMESPACE

template <>
struct AttentionBackend<CpuStream> {
  template <class T, class Steps>
  static void attend(CpuStream stream, const Scratch& scratch, const AttentionBatch& batch,
                     const AttentionOperands<T>& operands, const Steps& steps) {
    cpu::with_unit<T, cpu::NeighbourUnit>(stream, [&]<class Unit>(std::type_identity<Unit>) {
      cpu::attend_with<Unit>(stream, scratch, batch, operands, cpu::erased(steps));
    });
  }
};

}  // namespace lanefuse::detail
