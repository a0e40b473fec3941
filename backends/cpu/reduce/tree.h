#pragma once

#include <lanefuse/backends/cpu/reduce/lane_tree.h>
#include <lanefuse/backends/cpu/runtime/arena.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

// The order of core/execution_model/reduce/tree_order.h within one window.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The first `count` lanes of a pack, and then identities.
template <class Op, class T>
LF_FN Lanes<T> padded(const Op& op, const Lanes<T>& pack, int count) {
  return each_channel(
      [&](auto own, auto none) { return lanefuse::select(lane_numbers() < count, own, none); }, pack,
      Lanes<T>(op.identity()));
}

/// One value for each of up to kCapacity packs: first the pack's node, later the prefix at its start.
/// Taken as packs themselves, these values are the next level's input.
template <class Op, int kCapacity>
class VectorLevel {
  using T = CombinedBy<Op>;
  using Above = VectorLevel<Op, ceil_div(kCapacity, kLanes)>;

 public:
  /// Of the last pack, only `last_lanes` count. `lefts` gets a pack for each one, as LaneTree::nodes()
  /// gives them, or else the only pack.
  template <class PackAt, class Lefts = Unsaved>
  LF_FN VectorLevel(const Op& op, int packs, int last_lanes, const PackAt& pack_at, Lefts lefts = {})
      : op_(op), count_(packs) {
    if (packs < 1) __builtin_unreachable();
    if (kCapacity == 1 || packs == 1) {
      const Lanes<T> only = padded(op, pack_at(0), last_lanes);
      lefts[0] = only;
      values_[0] = LaneTree::node(op, only);
      return;
    }
    const int whole_packs = last_lanes == kLanes ? packs : packs - 1;
    int first = 0;
    for (; kCapacity > kLanes && first + kLanes <= whole_packs; first += kLanes) {
      Lanes<T> batch[kLanes];
      for (int i = 0; i < kLanes; ++i) batch[i] = pack_at(first + i);
      LaneTree::nodes(op, batch, kLanes, lefts + first).store(&values_[first]);
    }
    if (first < packs) {
      Lanes<T> batch[kLanes];
      for (int i = 0; i < kLanes; ++i) lefts[first + i] = Lanes<T>(op.identity());
      const int count = std::min({packs - first, kLanes, kCapacity});
      if (count < 1) __builtin_unreachable();
#pragma GCC unroll 1
      for (int i = 0; i < count; ++i) {
        batch[i] = pack_at(first + i);
        asm("");  // Or a plain copy becomes a memcpy, which is slow to start.
      }
      if (last_lanes < kLanes) batch[count - 1] = padded(op, batch[count - 1], last_lanes);
      LaneTree::nodes(op, batch, count, lefts + first).store(&values_[first]);
    }
  }

  [[nodiscard]] LF_FN T root() const {
    if constexpr (kCapacity > 2 * kLanes) {
      // Two packs fold side by side, sooner than a level above would take them.
      if (ceil_div(count_, kLanes) == 2)
        return op_.exec(LaneTree::node(op_, pack(0)), LaneTree::node(op_, pack(1)));
    }
    if constexpr (kCapacity > 1) {
      if (count_ > 1) return above().root();
    }
    return values_[0];
  }

  template <class Link>
  LF_FN void turn_into_prefixes(Link& link) {
    if constexpr (kCapacity > 1 && kCapacity < kLanes) {
      // A whole vector would pad a full window with identities, which could change the sign of a zero.
      if (count_ > 1) {
        const T node = node_of<kCapacity>(op_, [&](int index) { return values_[index]; });
        return LaneTree::prefixes(op_, link.carry(op_, node), pack(0)).store(values_.data());
      }
    } else if constexpr (kCapacity > 1) {
      if (count_ > 1) {
        Above firsts = above();
        firsts.turn_into_prefixes(link);
        for (int i = 0; i * kLanes < std::min(count_, kCapacity); ++i)
          LaneTree::prefixes(op_, firsts[i], pack(i)).store(&values_[i * kLanes]);
        return;
      }
    }
    values_[0] = link.carry(op_, values_[0]);
  }

  LF_FN const T& operator[](int index) const { return values_[index]; }
  [[nodiscard]] LF_FN Lanes<T> pack(int index) const { return Lanes<T>::load(&values_[index * kLanes]); }
  LF_FN void set_pack(int index, const Lanes<T>& values) { values.store(&values_[index * kLanes]); }
  [[nodiscard]] LF_FN int count() const { return count_; }

 private:
  [[nodiscard]] LF_FN Above above() const {
    return {op_, ceil_div(count_, kLanes), kLanes, [&](int index) { return pack(index); }};
  }

  Op op_;
  int count_;
  alignas(64) LocalArray<T, size_t{ceil_div(kCapacity, kLanes)} * kLanes> values_;
};

/// The node over up to kCapacity packs, in runs whose trees are small enough for the stack. Borrowing from
/// the arena would show in the time of a short row.
template <class Op, int kCapacity>
class VectorTotal {
  using T = CombinedBy<Op>;
  static constexpr int kRun = std::min(kCapacity, 256);

 public:
  template <class PackAt>
  LF_FN VectorTotal(const Op& op, int packs, int last_lanes, const PackAt& pack_at) {
    if constexpr (kCapacity == kRun) {
      root_ = VectorLevel<Op, kRun>(op, packs, last_lanes, pack_at).root();
    } else {
      join_runs(op, packs, last_lanes, pack_at);
    }
  }

  [[nodiscard]] LF_FN T root() const { return root_; }

 private:
  template <class PackAt>
  LF_FN void join_runs(const Op& op, int packs, int last_lanes, const PackAt& pack_at) {
    NodeStack<T> runs;
    for (int first = 0;; first += kRun) {
      const bool is_last = first + kRun >= packs;
      root_ = VectorLevel<Op, kRun>(op, is_last ? packs - first : kRun, is_last ? last_lanes : kLanes,
                                    [&](int index) LANEFUSE_DETAIL_INLINE { return pack_at(first + index); })
                  .root();
      if (packs <= kRun) return;
      runs.push(op, first / kRun, root_);
      if (is_last) break;
    }
    root_ = runs.root(op, ceil_div(packs, kRun));
  }

  T root_;
};

/// The prefix of each element. Going back down the tree that was built, kLanes packs at a time, takes a
/// quarter of the instructions that each pack would by itself.
template <class Op, int kCapacity>
class LanePrefixes {
  using T = CombinedBy<Op>;

 public:
  template <class PackAt>
  LF_FN LanePrefixes(const Op& op, int packs, int last_lanes, const PackAt& pack_at)
      : op_(op), firsts_(op, packs, last_lanes, pack_at, packs_.data()) {}

  template <class Link>
  LF_FN void turn_into_prefixes(Link& link) {
    firsts_.turn_into_prefixes(link);
    descend();
  }

  /// Once firsts() holds the prefix at the start of each pack.
  LF_FN void descend() {
    if (firsts_.count() == 1) {
      packs_[0] = LaneTree::prefixes(op_, firsts_[0], packs_[0]);
      return;
    }
    for (int i = 0; i * kLanes < firsts_.count(); ++i)
      LaneTree::descend(op_, firsts_.pack(i), &packs_[i * kLanes]);
  }

  LF_FN const Lanes<T>& operator[](int index) const { return packs_[index]; }
  LF_FN Lanes<T>& operator[](int index) { return packs_[index]; }
  [[nodiscard]] LF_FN const VectorLevel<Op, kCapacity>& firsts() const { return firsts_; }
  [[nodiscard]] LF_FN VectorLevel<Op, kCapacity>& firsts() { return firsts_; }

 private:
  Op op_;
  LocalArray<Lanes<T>, size_t{ceil_div(kCapacity, kLanes)} * kLanes> packs_;  // First lefts, then prefixes.
  VectorLevel<Op, kCapacity> firsts_;
};

/// For a reduction that takes any order: each lane keeps to itself, and nothing is shuffled.
template <class Op>
class LanewiseTotal {
  using T = CombinedBy<Op>;

 public:
  template <class PackAt>
  LF_FN LanewiseTotal(const Op& op, int packs, int last_lanes, const PackAt& pack_at) {
    Lanes<T> total = op.identity();
    int first = 0;
    for (; first + 8 < packs; first += 8) {
      const auto values_at = [&](int i) LANEFUSE_DETAIL_INLINE { return unpacked(pack_at(first + i)); };
      total = mapped(op, total, Lanes<T>(node_of<8>(op, values_at)));
    }
    for (; first + 1 < packs; ++first) total = mapped(op, total, pack_at(first));
    root_ = LaneTree::node(op, mapped(op, total, padded(op, pack_at(first), last_lanes)));
  }

  [[nodiscard]] LF_FN T root() const { return root_; }

 private:
  T root_;
};

/// VectorLevel for packs of one element.
template <class Op, int kCapacity>
class ScalarLevel {
  using T = CombinedBy<Op>;

 public:
  template <class ValueAt>
  LF_FN ScalarLevel(const Op& op, int packs, int last_lanes, const ValueAt& value_at)
      : op_(op), count_(packs - 1 + last_lanes) {
    for (int i = 0; i < count_; ++i) values_[i] = value_at(i);
  }

  [[nodiscard]] T root() const {
    NodeStack<T> nodes{};
    for (int i = 0; i < count_; ++i) nodes.push(op_, i, values_[i]);
    return nodes.root(op_, count_);
  }

  template <class Link>
  void turn_into_prefixes(Link& link) {
    const T before = link.carry(op_, root());
    NodeStack<T> nodes;
    for (int i = 0; i < count_; ++i)
      nodes.push(op_, i, std::exchange(values_[i], nodes.prefix(op_, before, i)));
  }

  const T& operator[](int index) const { return values_[index]; }

 private:
  Op op_;
  int count_;
  LocalArray<T, kCapacity> values_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
