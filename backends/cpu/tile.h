#pragma once

#include <algorithm>
#include <stdexcept>

#include <lanefuse/backends/cpu/select.h>
#include <lanefuse/backends/cpu/tree.h>
#include <lanefuse/core/execution_model/row.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The input that the next window will probably load. It is prefetched during passes that load nothing, which
/// would otherwise leave memory idle.
struct Upcoming {
  const std::byte* first;
  ptrdiff_t element_size;
};

/// Up to kCapacity elements of a row, walked pack by pack by one thread.
template <class Primitives, int kCapacity>
class Tile {
 public:
  using Simd = Primitives;
  using Short = Tile<Simd, kMaxSelected>;
  static constexpr int kWidth = Simd::kWidth;
  static constexpr int kPacks = kCapacity / kWidth;

  LF_FN Tile(Simd simd, int length, Upcoming upcoming, bool from_end = false)
      : simd_(simd), length_(length), upcoming_(upcoming), from_end_(from_end) {}

  [[nodiscard]] LF_FN int length() const { return length_; }
  [[nodiscard]] LF_FN bool from_end() const { return from_end_; }
  [[nodiscard]] LF_FN Short shortened(int length) const { return {Simd{}, length, upcoming_}; }
  [[nodiscard]] LF_FN Tile cut_to(int length) const { return {simd_, length, upcoming_}; }
  static LF_FN bool is_leader() { return true; }
  [[noreturn]] static void fail(const char* message) { throw std::invalid_argument(message); }

  /// Calls `sink(slot, pack)` for each pack of a value. `targets` are the adapters that the sink stores to.
  template <class Node, class Sink, class... Targets>
  LF_FN void evaluate(const Node& node, const Sink& sink, const Targets&... targets) const {
    const int whole_packs = length_ / kWidth;
    int index = 0;
    const int x = x_of(0, whole_packs * kWidth);
    if (node.template is_wide<Simd>(x, whole_packs * kWidth) &&
        (targets.template is_wide<Simd>(x, whole_packs * kWidth) && ...)) {
      for (; index < whole_packs; ++index) {
        if constexpr (!Node::kReadsMemory) prefetch(index);
        sink(whole(index), node.at(whole(index)));
      }
    }
    if constexpr (kWidth > 1) {
      for (; index < packs(); ++index) {
        const int count = std::min(kWidth, length_ - index * kWidth);
        const Slot<Simd, false> slot{simd_, index, x_of(index, count), count};
        sink(slot, node.at(slot));
      }
    }
  }

  /// The node that covers the tile.
  template <class Op, class Node>
  [[nodiscard]] LF_FN CombinedBy<Op> root(const Op& op, const Node& node) const {
    if constexpr (Node::kReadsMemory) {
      const auto kept = keep(node);
      return pack_nodes<true>(op, as_node(kept)).root();
    } else {
      return pack_nodes<true>(op, node).root();
    }
  }

  /// The exclusive prefix at the start of each pack of a kept value.
  template <class Op, class Node, class Link>
  [[nodiscard]] LF_FN auto pack_prefixes(const Op& op, const Node& node, Link& link) const {
    auto level = pack_nodes<false>(op, node);
    level.turn_into_prefixes(link);
    return level;
  }

  /// Finds the k best of a value, and returns the first.
  template <class Node, class Filter>
  LF_FN float select(const Node& node, int k, [[maybe_unused]] const Filter& filter,
                     Kept<float, Short>& values, Kept<int32_t, Short>& columns) const {
    alignas(64) std::array<int32_t, kCapacity + kLanes> ranks;
    evaluate(applied(Rank{}, node),
             [&](const auto& slot, const auto& pack) { std::memcpy(&ranks[slot.x], &pack, sizeof(pack)); });
    if constexpr (std::same_as<Filter, RunFilter>) {
      std::array<int32_t, kCapacity> scores;
      filter.apply(
          0, 1, [&](int column) -> int32_t& { return ranks[column]; },
          [&](int run) -> int32_t& { return scores[run]; }, [] {});
    }
    std::array<float, kMaxSelected> best_values{};
    std::array<int32_t, kMaxSelected> best_columns{};
    take_best(ranks.data(), length_, k, [&](int place, int32_t rank, int32_t column) {
      best_values[place] = Rank::value_of(rank);
      best_columns[place] = column;
    });
    std::memcpy(static_cast<void*>(values.packs), best_values.data(), sizeof(values.packs));
    std::memcpy(static_cast<void*>(columns.packs), best_columns.data(), sizeof(columns.packs));
    return best_values[0];
  }

 private:
  template <class Op>
  using Level = std::conditional_t<kWidth == 1, ScalarLevel<Op, kPacks>, VectorLevel<Op, kPacks>>;

  [[nodiscard]] LF_FN int packs() const { return ceil_div(length_, kWidth); }
  [[nodiscard]] LF_FN Slot<Simd, true> whole(int index) const {
    return {simd_, index, x_of(index, kWidth), kWidth};
  }
  [[nodiscard]] LF_FN int x_of(int index, int count) const {
    return from_end_ ? length_ - index * kWidth - count : index * kWidth;
  }

  /// Into L2: asking for L1 measured slower.
  LF_FN void prefetch(int index) const {
    __builtin_prefetch(upcoming_.first + upcoming_.element_size * index * kWidth, 0, 2);
  }

  template <class Node>
  [[nodiscard]] LF_FN auto keep(const Node& node) const {
    return Kept<typename Node::Value, Tile>([&](auto& kept) {
      evaluate(node, [&](const auto& slot, const auto& pack) { kept.packs[slot.index] = pack; });
    });
  }

  template <bool kPrefetches, class Op, class Node>
  [[nodiscard]] LF_FN Level<Op> pack_nodes(const Op& op, const Node& node) const {
    // Only winners can be an empty row, and their first pack is set even then.
    const int count = std::max(1, packs());
    return {op, count, length_ - (count - 1) * kWidth, [&](int index) LANEFUSE_DETAIL_INLINE {
              if (kPrefetches && index * kWidth % 16 == 0)
                prefetch(index);  // Once for each cache line of floats.
              return node.at(whole(index));
            }};
  }

  Simd simd_;
  int length_;
  Upcoming upcoming_;
  bool from_end_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
