// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/attention/options.h>

namespace lanefuse {

/// softmax(q · kᵀ · scale) · v for each head, where the queries are their sequence's last positions. A
/// position has the same bits in prefill, in chunks and in decoding, at any batch and page size. A query with
/// no keys gives 0. A key that a query doesn't see has no effect on it, even if it is NaN. A length, start or
/// page out of range throws on the CPU, and makes the affected results NaN on the GPU.
struct AttentionArgs {
  /// [..., heads, D], in f32, f16 or bf16; [batch, queries, heads, D], or [tokens, heads, D] with
  /// query_starts; D is at most 256
  ConstAnyView q{};
  /// [batch or pages, keys or page size, kv heads, D], in q's dtype; in pages with page_table; the heads are
  /// a multiple of the kv heads
  ConstAnyView k{};
  /// [batch or pages, keys or page size, kv heads, D], in q's dtype
  ConstAnyView v{};
  /// [..., heads, D], in q's dtype
  AnyView out{};
  bool causal = true;
  /// by default 1 / √D
  std::optional<float> scale{};
  /// how many keys a query sees, with its own; it needs causal
  std::optional<int> window{};
  /// c turns a score s into c · tanh(s / c)
  std::optional<float> softcap{};
  /// optional [heads], in q's dtype or f32; one more score, which has no value
  ConstAnyView sinks{};
  /// optional [batch], in i32 or i64; each sequence's keys; by default all that it has slots for
  ConstAnyView lengths{};
  /// optional [batch, pages of a sequence], in i32 or i64; only the pages of keys that are seen are read
  ConstAnyView page_table{};
  /// optional [batch + 1], in i32 or i64; rising from 0; tokens past the last give 0
  ConstAnyView query_starts{};
  /// optional [batch], in i32 or i64; the slot of each sequence's first key, as after left padding
  ConstAnyView key_starts{};
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void attention(CpuStream stream, const AttentionArgs& args);
void attention(CudaStream stream, const AttentionArgs& args);
size_t scratch_bytes(const AttentionArgs& args);

template <>
struct detail::Signature<AttentionArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.q, args.k, args.v, args.sinks, args.lengths, args.page_table, args.query_starts, args.key_starts,
        args.out
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.causal, args.scale, args.window, args.softcap);
  }
  static void call(auto stream, const AttentionArgs& args) { attention(stream, args); }
};

}  // namespace lanefuse
