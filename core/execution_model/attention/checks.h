#pragma once

#include <cmath>

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/attention/batch.h>

// A `call` is an Attention, or the shipped op's arguments.

namespace lanefuse::detail {

inline void check_attention_heads(const char* op, const ConstAnyView& q, const ConstAnyView& k) {
  const Extent queries = q.extent();
  const Extent keys = k.extent();
  if (queries.width > kMaxHeadSize)
    refuse(op, "a head may have at most ", kMaxHeadSize, " columns, but q has shape ", q.shape());
  if (keys.width != queries.width)
    refuse(op, "k's heads must have q's ", queries.width, " columns, but it has shape ", k.shape());
  if (keys.height == 0 || queries.height % keys.height != 0)
    refuse(op, "q's ", queries.height, " heads must be a multiple of k's ", keys.height);
  if (queries.rows() > kMaxAttentionLength)
    refuse(op, "q may have at most 2^30 heads in all, but has shape ", q.shape());
}

void check_attention_options(const char* op, const auto& call) {
  if (call.scale && !std::isfinite(*call.scale)) refuse(op, "scale must be finite, but is ", *call.scale);
  if (call.softcap && !(std::isnormal(*call.softcap) && *call.softcap > 0))
    refuse(op, "softcap must be positive and finite, but is ", *call.softcap);
  if (call.window && *call.window < 1) refuse(op, "window must be 1 or more, but is ", *call.window);
  if (call.window && !call.causal) refuse(op, "window is ", *call.window, ", but needs causal");
}

void check_attention(const char* op, const auto& call) {
  const ConstAnyView q = call.q;
  const ConstAnyView k = call.k;
  const bool is_packed = call.query_starts.is_given();
  const bool is_paged = call.page_table.is_given();
  check_rank(op, "q", q, is_packed ? 3 : 4,
             is_packed ? "[tokens, heads, D] with query_starts" : "[batch, queries, heads, D]");
  check_rank(op, "k", k, 4, is_paged ? "[pages, page size, kv heads, D]" : "[batch, keys, kv heads, D]");
  check_attention_heads(op, q, k);
  check_view(op, "v", call.v, k.shape(), {q.dtype()});
  check_view(op, "out", call.out, q.shape(), {q.dtype()});
  if (is_packed) check_rank(op, "query_starts", call.query_starts, 1, "[batch + 1]");
  if (is_paged) check_rank(op, "page_table", call.page_table, 2, "[batch, pages]");

  const AttentionSizes sizes = attention_sizes(call);
  const auto check_indices = [&](const char* name, const ConstAnyView& view, const Dims& shape) {
    if (view.is_given()) check_view(op, name, view, shape, {DType::i32, DType::i64});
  };
  check_indices("query_starts", call.query_starts, {sizes.sequences + 1});
  check_indices("lengths", call.lengths, {sizes.sequences});
  check_indices("key_starts", call.key_starts, {sizes.sequences});
  check_indices("page_table", call.page_table, {sizes.sequences, call.page_table.extent().width});
  if (!is_paged && k.shape()[0] != sizes.sequences) {
    refuse(op, "without page_table, k must hold ", sizes.sequences, " sequences as ",
           is_packed ? "query_starts" : "q", " does, but has shape ", k.shape());
  }
  if (sizes.most_keys >= kMaxAttentionLength || sizes.sequences >= kMaxAttentionLength)
    refuse(op, "there must be fewer than 2^30 sequences, and keys in each, but k has shape ", k.shape());
  if (call.sinks.is_given()) check_view(op, "sinks", call.sinks, {sizes.heads}, {q.dtype(), DType::f32});
  check_attention_options(op, call);
}

[[noreturn]] inline void refuse_sequence(const char* op, const AttentionBatch& batch, int32_t index) {
  const int64_t start = batch.key_start(index);
  const std::string from = batch.key_starts.present ? join(" from key_starts[", index, "] = ", start) : "";
  const std::string keys = batch.lengths.present
                               ? join("lengths[", index, "] = ", batch.lengths.op.exec({index}), " keys")
                               : "the keys";
  refuse(op, keys, from, " are no range within a sequence's ", batch.most_keys, " slots");
}

/// For a batch in host memory. Only what some query would read must be right.
inline void check_sequences(const char* op, const AttentionBatch& batch) {
  for (int32_t index = 0; index < batch.count(); ++index) {
    if (batch.starts_in_order(index)) continue;
    refuse(op, "query_starts must rise from 0 to at most q's ", batch.tokens, " tokens, but query_starts[",
           index, "] is ", batch.query_starts.op.exec({index}));
  }
  for (int32_t index = 0; index < batch.sequences; ++index) {
    const Sequence sequence = batch.sequence(index, true);
    if (sequence.is_wrong) refuse_sequence(op, batch, index);
    const KeyRange seen = batch.seen_by_any(sequence);
    for (int32_t key = seen.begin; batch.page_table.present && key < seen.end;) {
      const KeyPlace place = batch.place_of(index, sequence, key);
      if (!batch.exists(place)) {
        refuse(op, "page_table[", index, ", ", (sequence.key_start + key) / batch.page_size, "] is ",
               place.page, ", but k has ", batch.pages, " pages");
      }
      key += batch.page_size - place.slot;
    }
  }
}

}  // namespace lanefuse::detail
