#pragma once

#include <lanefuse/core/execution_model/attention/scores.h>
#include <lanefuse/core/execution_model/attention/sizes.h>
#include <lanefuse/core/execution_model/operations/widening_read.h>
#include <lanefuse/core/math/divisor.h>

// Attention's operands as the backends see them. Lengths, starts and pages are made safe here and nowhere
// else.

namespace lanefuse::detail {

/// Each backend specialises this for its stream, with the static function attend.
template <class Stream>
struct AttentionBackend {
  static_assert(kNever<Stream>,
                "lanefuse: a file with attention must include <lanefuse/gemm_kernel.h>, take a "
                "lanefuse::Stream and be listed in lanefuse_add_kernels()");
};

/// Positions in a sequence.
struct KeyRange {
  int32_t begin;
  int32_t end;

  [[nodiscard]] LF_FN bool is_empty() const { return begin >= end; }
  [[nodiscard]] LF_FN bool has(int32_t key) const { return key >= begin && key < end; }
  [[nodiscard]] LF_FN KeyRange within(KeyRange outer) const {
    return {std::clamp(begin, outer.begin, outer.end), std::clamp(end, outer.begin, outer.end)};
  }
};

struct Sequence {
  int32_t first_query;  ///< Along q's dimension of tokens.
  int32_t queries;
  int32_t length;
  int32_t key_start;
  bool is_wrong;  ///< Then it has no keys, and its results are NaN.
};

/// An index along the first dimension of k and v, and one along the second.
struct KeyPlace {
  int64_t page;
  int32_t slot;
};

/// Which queries and keys each sequence has. Packed queries that no sequence claims make one more sequence,
/// without keys.
struct AttentionBatch : AttentionSizes {
  using Indices = Optional<WideningRead<int32_t, int64_t>>;

  Indices lengths;
  Indices page_table;
  Indices query_starts;
  Indices key_starts;
  int64_t pages;
  int32_t page_size;
  int32_t window;
  bool causal;
  Divisor by_group{heads / std::max<int64_t>(kv_heads, 1)};
  Divisor by_page_size{page_size};

  [[nodiscard]] LF_FN int32_t count() const { return static_cast<int32_t>(sequences + (is_packed ? 1 : 0)); }

  /// Of one of the rows that share a head of keys.
  [[nodiscard]] LF_FN int32_t token_of(int32_t row) const { return static_cast<int32_t>(row / by_group); }

  [[nodiscard]] LF_FN bool starts_in_order(int32_t index) const {
    if (!is_packed) return true;
    const int64_t start = query_starts.op.exec({index});
    return index == 0 ? start == 0 : start >= query_starts.op.exec({index - 1}) && start <= tokens;
  }

  /// If the queries' starts are out of order, the last sequence takes all queries.
  [[nodiscard]] LF_FN Sequence sequence(int32_t index, bool are_starts_in_order) const {
    const auto all = static_cast<int32_t>(tokens);
    if (!are_starts_in_order) return {0, index == sequences ? all : 0, 0, 0, true};
    const auto start_of = [&](int32_t at) { return static_cast<int32_t>(query_starts.op.exec({at})); };
    const int32_t first = is_packed ? start_of(index) : 0;
    if (index == sequences) return {first, all - first, 0, 0, false};
    const int32_t queries = is_packed ? start_of(index + 1) - first : all;
    const Sequence wrong{first, queries, 0, 0, queries > 0};
    const int64_t start = key_start(index);
    if (start < -kMaxAttentionLength || start > most_keys) return wrong;
    const int64_t length = lengths.present ? lengths.op.exec({index}) : most_keys - start;
    if (length < 0 || length > most_keys - start || length > +kMaxAttentionLength) return wrong;
    const Sequence found{first, queries, static_cast<int32_t>(length), static_cast<int32_t>(start), false};
    return seen_by_any(found).is_empty() || start + seen_by_any(found).begin >= 0 ? found : wrong;
  }

  [[nodiscard]] LF_FN int64_t key_start(int32_t index) const {
    return key_starts.present ? key_starts.op.exec({index}) : 0;
  }

  [[nodiscard]] LF_FN KeyRange seen_from(const Sequence& sequence, int32_t position) const {
    const int32_t end = causal ? std::max(position + 1, 0) : sequence.length;
    return {std::max(end - window, 0), end};
  }

  [[nodiscard]] LF_FN KeyRange seen_by_any(const Sequence& sequence) const {
    if (sequence.queries == 0) return {0, 0};
    return {seen_from(sequence, sequence.length - sequence.queries).begin, sequence.length};
  }

  /// For a key that some query sees. Its page is as the table has it, and may not exist.
  [[nodiscard]] LF_FN KeyPlace place_of(int32_t index, const Sequence& sequence, int32_t key) const {
    const int32_t slot = sequence.key_start + key;
    if (!page_table.present) return {index, slot};
    const auto entry = static_cast<int32_t>(slot / by_page_size);
    return {page_table.op.exec({entry, index}), slot - entry * page_size};
  }

  [[nodiscard]] LF_FN bool exists(KeyPlace place) const { return place.page >= 0 && place.page < pages; }
};

/// A view of [outer, tokens, heads, D]. Packed queries have no outer dimension.
template <class T>
struct Heads {
  T* data;
  int64_t outer_pitch;
  int64_t token_pitch;
  int64_t head_pitch;
  int64_t column_pitch;

  explicit Heads(const View<T>& view)
      : data(view.data()),
        outer_pitch(view.shape().rank() == 4 ? view.strides()[0] : 0),
        token_pitch(view.strides().end()[-3]),
        head_pitch(view.strides().end()[-2]),
        column_pitch(view.strides().end()[-1]) {}

  [[nodiscard]] LF_FN T* row(int64_t outer, int64_t token, int64_t head) const {
    return data + outer * outer_pitch + token * token_pitch + head * head_pitch;
  }
};

template <class T>
struct AttentionOperands {
  Heads<const T> q;
  Heads<const T> k;
  Heads<const T> v;
  Heads<T> out;
  Optional<WideningRead<T, float>> sinks;
  ScoreScale scale;

  [[nodiscard]] LF_FN float sink(int32_t head) const {
    return sinks.present ? sinks.op.exec({head}) : -kInfinity;
  }
};

}  // namespace lanefuse::detail
