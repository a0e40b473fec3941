#pragma once

#include <algorithm>
#include <stdexcept>

#include <lanefuse/backends/cpu/simd.h>
#include <lanefuse/core/execution_model/ranking.h>
#include <lanefuse/core/execution_model/row.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail::cpu {
inline namespace HWY_NAMESPACE {

/// Up to kCapacity elements of a row, walked pack by pack by one thread.
template <class Primitives, int kCapacity>
class Tile {
 public:
  using Simd = Primitives;
  using Short = Tile<Simd, kMaxSelected>;
  static constexpr int kWidth = Simd::kWidth;
  static constexpr int kPacks = kCapacity / kWidth;

  LF_FN Tile(Simd simd, int length) : simd_(simd), length_(length) {}

  [[nodiscard]] LF_FN int length() const { return length_; }
  [[nodiscard]] LF_FN Short shortened(int length) const { return {Simd{}, length}; }
  static LF_FN bool is_leader() { return true; }
  [[noreturn]] static void fail(const char* message) { throw std::invalid_argument(message); }

  /// Calls `sink(slot, pack)` for each pack of a value. `targets` are the adapters that the sink stores to.
  template <class Node, class Sink, class... Targets>
  LF_FN void evaluate(const Node& node, const Sink& sink, const Targets&... targets) const {
    const int whole_packs = length_ / kWidth;
    int index = 0;
    if (node.template is_wide<Simd>(0, whole_packs * kWidth) && (targets.template is_wide<Simd>(0, whole_packs * kWidth) && ...)) {
      for (; index < whole_packs; ++index) sink(whole(index), node.at(whole(index)));
    }
    if constexpr (kWidth > 1) {
      for (; index < packs(); ++index) {
        const Slot<Simd, false> slot{simd_, index, index * kWidth, std::min(kWidth, length_ - index * kWidth)};
        sink(slot, node.at(slot));
      }
    }
  }

  /// The node that covers the tile.
  template <class Op, class Node>
  [[nodiscard]] LF_FN CombinedBy<Op> root(const Op& op, const Node& node) const {
    using Pack = PackOf<CombinedBy<Op>>;
    constexpr unsigned kBatch = 8;  // The lowest three levels stay in registers.
    const Pack identity = Simd::broadcast(op.identity());
    const auto combine = [&](const Pack& a, const Pack& b) { return parents(op, a, b); };
    std::array<Pack, kBatch> batch;
    std::array<Pack, kPacks / kBatch + 4> level;
    int count = 0;
    const auto add = [&](unsigned index, const Pack& pack) {
      batch[index % kBatch] = pack;
      if (index % kBatch == kBatch - 1) level[count++] = node_of<kBatch>(combine, [&](int i) { return batch[i]; });
    };
    evaluate(node, [&](const auto& slot, const Pack& pack) { add(slot.index, padded(slot, pack, op.identity())); });
    for (unsigned index = packs(); index % kBatch != 0; ++index) add(index, identity);
    for (; count > 1; count = ceil_div(count, 2)) {
      level[count] = identity;
      for (int i = 0; i < count; i += 2) level[i / 2] = parents(op, level[i], level[i + 1]);
    }
    return root_of_lanes(op, level[0]);
  }

  /// The exclusive prefixes of a kept value. Going up the tree saves each left child; coming down, a left
  /// child inherits its parent's prefix and a right child adds its sibling.
  template <class Op, class Node, class Link>
  [[nodiscard]] LF_FN auto prefixes(const Op& op, const Node& node, Link& link) const {
    using Pack = PackOf<CombinedBy<Op>>;
    return Kept<CombinedBy<Op>, Tile>([&](auto& kept) {
      const Pack identity = Simd::broadcast(op.identity());
      const int levels = std::bit_width(static_cast<unsigned>(length_ - 1));
      const auto parent_packs = [&](int height) { return ((packs() - 1) >> (height + 1)) + 1; };
      Pack* const level = kept.packs;
      std::array<Pack, kPacks + 32> left_children;
      Pack* left = left_children.data();

      const auto go_up = [&](int count, const auto& child) {
        const auto join = [&](int i, const Pack& second) {
          const auto [even, odd] = Simd::unzip(child(i), second);
          *left++ = even;
          level[i / 2] = Simd::map(op, even, odd);
        };
        for (int i = 0; i + 1 < count; i += 2) join(i, child(i + 1));
        if (count % 2 != 0) join(count - 1, identity);
      };
      if (levels == 0) level[0] = node.at(whole(0));
      if (levels > 0) go_up(packs(), [&](int i) { return node.at(whole(i)); });
      for (int height = 1; height < levels; ++height) go_up(parent_packs(height - 1), [&](int i) { return level[i]; });

      level[0] = Simd::broadcast(link.carry(op, Simd::first_lane(level[0])));
      if (!link.stores()) return;
      for (int height = levels - 1; height >= 0; --height) {
        for (int i = parent_packs(height) - 1; i >= 0; --i) {
          const auto [first, second] = Simd::zip(level[i], Simd::map(op, level[i], *--left));
          level[2 * i] = first;
          level[2 * i + 1] = second;
        }
      }
    });
  }

  /// Finds the k best of a value, one pass each.
  template <class Node>
  LF_FN void select(const Node& node, int k, Kept<float, Short>& values, Kept<int32_t, Short>& columns) const {
    using Ints = PackOf<int32_t>;
    std::array<int32_t, kCapacity> ranks;
    evaluate(applied(Rank{}, node), [&](const auto& slot, const Ints& pack) {
      const Ints valid = padded(slot, pack, Rank::kBelowAll);
      std::memcpy(&ranks[slot.x], &valid, sizeof(Ints));
    });
    const Ints lanes = WindowColumn{}.at(whole(0));
    std::array<float, kMaxSelected> best_values{};
    std::array<int32_t, kMaxSelected> best_columns{};
    for (int place = 0; place < k; ++place) {
      Ints best = Rank::kBelowAll;
      Ints best_x = 0;
      for (int x = 0; x < length_; x += kWidth) {
        Ints pack;
        std::memcpy(&pack, &ranks[x], sizeof(Ints));
        best_x = lanefuse::select(pack > best, x, best_x);
        best = Simd::greater(pack, best);
      }
      const int32_t rank = Simd::greatest_lane(best);
      const int32_t column = -Simd::greatest_lane(lanefuse::select(best == rank, -(best_x + lanes), Rank::kBelowAll));
      ranks[column] = Rank::kBelowAll;
      best_values[place] = Rank::value_of(rank);
      best_columns[place] = column;
    }
    std::memcpy(values.packs, best_values.data(), sizeof(values.packs));
    std::memcpy(columns.packs, best_columns.data(), sizeof(columns.packs));
  }

 private:
  template <class T>
  using PackOf = typename Simd::template Pack<T>;

  [[nodiscard]] LF_FN int packs() const { return ceil_div(length_, kWidth); }
  [[nodiscard]] LF_FN Slot<Simd, true> whole(int index) const { return {simd_, index, index * kWidth, kWidth}; }

  template <class Slot, class T>
  static LF_FN PackOf<T> padded(const Slot& slot, const PackOf<T>& pack, const T& filler) {
    if constexpr (Slot::kWhole) {
      return pack;
    } else {
      return lanefuse::select(WindowColumn{}.at(slot) < slot.x + slot.count, pack, filler);
    }
  }

  /// The level above two packs of nodes.
  template <class Op, class Pack>
  static LF_FN Pack parents(const Op& op, const Pack& a, const Pack& b) {
    const auto [even, odd] = Simd::unzip(a, b);
    return Simd::map(op, even, odd);
  }

  template <class Op, class Pack>
  static LF_FN CombinedBy<Op> root_of_lanes(const Op& op, Pack pack) {
    for (int nodes = kWidth; nodes > 1; nodes /= 2) pack = parents(op, pack, pack);
    return Simd::first_lane(pack);
  }

  Simd simd_;
  int length_;
};

}  // namespace HWY_NAMESPACE
}  // namespace lanefuse::detail::cpu
