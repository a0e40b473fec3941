#pragma once

#include <lanefuse/core/execution_model/attention.h>
#include <lanefuse/core/execution_model/attention/checks.h>
#include <lanefuse/core/execution_model/attention/plan.h>
#include <lanefuse/core/execution_model/gemm/tensor_core.h>

namespace lanefuse {
namespace detail {

template <class T>
AttentionBatch batch_of(const Attention<T>& call) {
  const auto indices = widen_if_given<int32_t, int64_t>;
  return {attention_sizes(call),
          indices(call.lengths),
          indices(call.page_table),
          indices(call.query_starts),
          indices(call.key_starts),
          call.k.shape()[0],
          static_cast<int32_t>(std::min(call.k.shape()[1], kMaxAttentionLength)),
          call.window.value_or(INT32_MAX),
          call.causal};
}

template <class T>
AttentionOperands<T> operands_of(const Attention<T>& call, bool has_changing_steps) {
  const auto usual_scale = static_cast<float>(1 / std::sqrt(static_cast<double>(call.q.extent().width)));
  return {Heads(call.q),
          Heads(call.k),
          Heads(call.v),
          Heads(call.out),
          widen_if_given<T, float>(call.sinks),
          ScoreScale::of(call.scale.value_or(usual_scale), call.softcap, has_changing_steps)};
}

/// Errors name `op`.
template <TF kFusion, AnyStream Stream, class T, class... Steps>
void run_attention(const char* op, Stream stream, const Scratch& scratch, const Attention<T>& call,
                   const Steps&... steps) {
  static_assert(OneOf<T, float, fp16, bf16>, "lanefuse: attention takes float, fp16 or bf16");
  if constexpr ((check_score_step<Steps>() && ...)) {
    check_operand_bytes<Steps..., AttentionPlan, AttentionOperands<T>>();
    check_attention(op, call);
    check_matching(op, stream);
    const AttentionBatch batch = batch_of(call);
    check_scratch(op, scratch, batch.scratch_bytes());
    TouchedViews views(op, scratch);
    views.add_named("q", call.q);
    views.add_named("k", call.k);
    views.add_named("v", call.v);
    views.add_named("out", call.out);
    views.add_named("sinks", call.sinks);
    views.add_named("lengths", call.lengths);
    views.add_named("page_table", call.page_table);
    views.add_named("query_starts", call.query_starts);
    views.add_named("key_starts", call.key_starts);
    if constexpr (sizeof...(Steps) > 0) views.add_apart(steps...);
    views.check(stream);
    if constexpr (std::same_as<Stream, CpuStream>) check_sequences(op, batch);
    if (call.out.extent().elements() == 0) return;
    const ScoreSteps<kFusion, Steps...> all{{steps...}};
    AttentionBackend<Stream>::attend(stream, scratch, batch, operands_of(call, all.kChange), all);
  }
}

}  // namespace detail

/// Each step is an Operation that changes the scores, with `exec(score, query, key)`, or one that says which
/// keys are seen, with `exec(query, key)`. They follow the scale and the soft cap, and are asked only about
/// keys that the lengths, `causal` and the window leave.
template <TF kFusion = kDefaultFusion, AnyStream Stream, class T, class... Steps>
void execute_attention(Stream stream, const Scratch& scratch, const Attention<T>& attention,
                       const Steps&... steps) {
  detail::run_attention<kFusion>("execute_attention", stream, scratch, attention, steps...);
}

}  // namespace lanefuse
