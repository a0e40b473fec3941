#pragma once

#include <lanefuse/backends/cpu/simd.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

// The order of core/execution_model/tree_order.h within one window.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// One value for each of up to kCapacity packs: first the pack's node, later the prefix at its start.
/// Taken as packs themselves, these values are the next level's input.
template <class Op, int kCapacity>
class VectorLevel {
  using T = CombinedBy<Op>;
  using Above = VectorLevel<Op, ceil_div(kCapacity, kLanes)>;

 public:
  /// Of the last pack, only `last_lanes` count.
  template <class PackAt>
  LF_FN VectorLevel(const Op& op, int packs, int last_lanes, const PackAt& pack_at) : op_(op), count_(packs) {
    const Lanes<T> identity = op.identity();
    const Lanes<T> last = each_channel(
        [&](auto own, auto none) { return lanefuse::select(lane_numbers() < last_lanes, own, none); },
        pack_at(packs - 1), identity);
    if (kCapacity == 1 || packs == 1) {
      values_[0] = VectorSimd::node(op, last);
      return;
    }
    for (int first = 0; first < packs; first += kLanes) {
      Lanes<T> batch[kLanes];
      if (kCapacity > kLanes && first + kLanes < packs) {
        for (int i = 0; i < kLanes; ++i) batch[i] = pack_at(first + i);
      } else {
        for (int i = 0; i < kLanes; ++i)
          batch[i] = i < kCapacity && first + i + 1 < packs ? pack_at(first + i)
                     : first + i + 1 == packs               ? last
                                                            : identity;
      }
      VectorSimd::nodes(op, batch).store(&values_[first]);
    }
  }

  [[nodiscard]] LF_FN T root() const {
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
        return VectorSimd::prefixes(op_, link.carry(op_, node), pack(0)).store(values_.data());
      }
    } else if constexpr (kCapacity > 1) {
      if (count_ > 1) {
        Above firsts = above();
        firsts.turn_into_prefixes(link);
        for (int i = 0; i * kLanes < std::min(count_, kCapacity); ++i)
          VectorSimd::prefixes(op_, firsts[i], pack(i)).store(&values_[i * kLanes]);
        return;
      }
    }
    values_[0] = link.carry(op_, values_[0]);
  }

  LF_FN const T& operator[](int index) const { return values_[index]; }

 private:
  [[nodiscard]] LF_FN Lanes<T> pack(int index) const { return Lanes<T>::load(&values_[index * kLanes]); }
  [[nodiscard]] LF_FN Above above() const {
    return {op_, ceil_div(count_, kLanes), kLanes, [&](int index) { return pack(index); }};
  }

  Op op_;
  int count_;
  alignas(64) std::array<T, size_t{ceil_div(kCapacity, kLanes)} * kLanes> values_;
};

/// The same for packs of one element.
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
  std::array<T, kCapacity> values_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
