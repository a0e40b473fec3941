#pragma once

#include <optional>

#include <lanefuse/core/execution_model/attention/sizes.h>

// What execute_attention takes. Host code can include this without any kernel.

namespace lanefuse {

/// softmax(q · kᵀ · scale) · v for each head. The queries are the last positions of their sequence. The
/// fields are those of the op `attention`, and the indices are i32 or i64 on the device.
template <class T>
struct Attention {
  View<const T> q;  ///< [B, queries, heads, D], or [tokens, heads, D] with query_starts
  View<const T> k;  ///< [B, keys, kv heads, D], or [pages, page size, kv heads, D] with page_table
  View<const T> v;
  View<T> out;
  bool causal = true;
  std::optional<float> scale{};    ///< By default 1 / √D.
  std::optional<int> window{};     ///< How many keys a query sees, with its own.
  std::optional<float> softcap{};  ///< c turns a score s into c · tanh(s / c).
  ConstAnyView sinks{};            ///< [heads], in T or f32: one more score, which has no value
  ConstAnyView lengths{};          ///< [B]
  ConstAnyView page_table{};       ///< [B, pages]
  ConstAnyView query_starts{};     ///< [B + 1]
  ConstAnyView key_starts{};       ///< [B]: the slot of each sequence's position 0
};

/// As much as the op `attention` asks for.
template <class T>
size_t attention_scratch_bytes(const Attention<T>& attention) {
  return detail::attention_sizes(attention).scratch_bytes();
}

}  // namespace lanefuse
