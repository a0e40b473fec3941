#pragma once

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/execution_model/attention/order.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

// What the host knows of a call to attention, and the scratch that follows from it.

namespace lanefuse::detail {

inline constexpr int kMaxHeadSize = 256;
inline constexpr int64_t kMaxAttentionLength = int64_t{1} << 30;

/// A sequence is split only if a head of its keys has no more rows than this, or it has one query.
inline constexpr int kMostSplitRows = 64;

/// Sequences whose partials would pass this count are left whole. By then there are tasks enough.
inline constexpr int64_t kMostPartials = 1 << 17;

inline constexpr size_t kPlannedSequenceBytes = 32;

struct AttentionSizes {
  int64_t sequences;
  int64_t tokens;  ///< Of each sequence, or of all if they are packed.
  int64_t heads;
  int64_t kv_heads;
  int64_t size;
  int64_t most_keys;  ///< The slots that a sequence has.
  bool is_packed;

  [[nodiscard]] int64_t all_tokens() const { return is_packed ? tokens : sequences * tokens; }

  [[nodiscard]] LF_FN int64_t most_split_queries() const {
    return std::max<int64_t>(1, kMostSplitRows * kv_heads / std::max<int64_t>(heads, 1));
  }

  [[nodiscard]] int64_t most_segments() const { return ceil_div(most_keys, kKeySegment); }

  [[nodiscard]] int64_t most_partials() const {
    const int64_t segments = most_segments();
    if (segments < 2 || (!is_packed && tokens > most_split_queries())) return 0;
    const int64_t rows = std::min(all_tokens(), sequences * most_split_queries()) * heads;
    return std::min(std::min(rows, kMostPartials) * segments, kMostPartials);
  }

  /// The sums and a RunningSoftmax, in whole 16 bytes.
  [[nodiscard]] LF_FN int32_t partial_floats() const { return (static_cast<int32_t>(size) + 2 + 3) / 4 * 4; }

  /// A counter, the sequences, one for stray queries, and an end.
  [[nodiscard]] size_t plan_bytes() const {
    return static_cast<size_t>(sequences + 3) * kPlannedSequenceBytes;
  }

  [[nodiscard]] size_t scratch_bytes() const {
    return plan_bytes() + static_cast<size_t>(most_partials() * partial_floats()) * sizeof(float);
  }
};

/// Of an Attention or of the shipped op's arguments, which may be wrong.
AttentionSizes attention_sizes(const auto& call) {
  const auto from_end = [](const ConstAnyView& view, int count) {
    return view.shape().rank() >= count ? std::min(view.shape().end()[-count], kMaxAttentionLength) : 0;
  };
  const bool is_packed = call.query_starts.is_given();
  const int64_t pages = call.page_table.is_given() ? from_end(call.page_table, 1) : 1;
  return {is_packed ? std::max<int64_t>(from_end(call.query_starts, 1) - 1, 0) : from_end(call.q, 4),
          from_end(call.q, 3),
          from_end(call.q, 2),
          from_end(call.k, 2),
          from_end(call.q, 1),
          std::min(pages * from_end(call.k, 3), kMaxAttentionLength),
          is_packed};
}

}  // namespace lanefuse::detail
