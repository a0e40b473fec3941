#pragma once

#include <tuple>

#include <lanefuse/backends/cpu/simd/lane_math.h>
#include <lanefuse/core/execution_model/reduce/tree_order.h>

// The order of core/execution_model/reduce/tree_order.h across the lanes of packs.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Types whose packs the trees can shuffle.
template <class T>
concept WordChannels = Word<ChannelOf<T>>;

/// Stands for a pointer to packs that nobody will read.
struct Unsaved {
  LF_FN Unsaved operator+(int /*packs*/) const { return {}; }
  LF_FN auto operator[](int /*pack*/) const { return std::ignore; }
};

struct LaneTree {
  /// The node of each of `count` packs, and then identities. The left halves of the nodes within them go to
  /// `lefts`, for descend().
  template <class Op, class T, class Lefts = Unsaved>
  static LF_FN Lanes<T> nodes(const Op& op, const Lanes<T> (&packs)[kLanes], int count = kLanes,
                              Lefts lefts = {}) {
    if constexpr (WordChannels<T>) {
      return merged<kLanes>(op, packs, count, lefts);
    } else {
      return Lanes<T>::generate(
          [&](int pack) { return pack < count ? node(op, packs[pack]) : op.identity(); });
    }
  }

  /// The node of one pack.
  template <class Op, class T>
  static LF_FN T node(const Op& op, const Lanes<T>& pack) {
    if constexpr (Word<T> && !LaneByLane<Op>) {
      return hn::GetLane(folded<1>(op, pack).raw);
    } else {
      const auto values = pack.to_array();
      return node_of<kLanes>(op, [&](int lane) { return values[lane]; });
    }
  }

  /// Turns the lefts from nodes() into the exclusive prefixes of its packs, given the first of each.
  template <class Op, class T>
  static LF_FN void descend(const Op& op, const Lanes<T>& firsts, Lanes<T>* packs) {
    std::array<Lanes<T>, kLanes> all;
    split<kLanes>(op, firsts, packs, all.data());
    with_indices<kLanes>([&](auto... i) { ((packs[i] = all[i]), ...); });
  }

  /// The exclusive prefixes of a pack, given the first.
  template <class Op, class T>
  static LF_FN Lanes<T> prefixes(const Op& op, const T& first, const Lanes<T>& pack) {
    if constexpr (WordChannels<T>) {
      return add_left_halves<1>(op, Lanes<T>(first), pack);
    } else {
      const auto values = pack.to_array();
      std::array<T, kLanes> result;
      prefixes_of<kLanes>(
          op, first, [&](int lane) { return values[lane]; },
          [&](int lane, const T& prefix) { result[lane] = prefix; });
      return Lanes<T>::load(result.data());
    }
  }

 private:
  /// kCount packs in one, each lane a node of kCount elements. Merging two of these pairs up neighbouring
  /// lanes.
  template <int kCount, class Op, class T, class Lefts>
  static LF_FN Lanes<T> merged(const Op& op, const Lanes<T>* packs, int count, Lefts lefts) {
    if constexpr (kCount == 1) {
      return *packs;
    } else {
      const Lanes<T> a = merged<kCount / 2>(op, packs, count, lefts);
      const Lanes<T> b = count > kCount / 2 ? merged<kCount / 2>(op, packs + kCount / 2, count - kCount / 2,
                                                                 lefts + kCount / 2)
                                            : Lanes<T>(op.identity());
      const Lanes<T> left = each_channel([](auto x, auto y) { return siblings<kCount, false>(x, y); }, a, b);
      lefts[kCount / 2] = left;
      return mapped(op, left,
                    each_channel([](auto x, auto y) { return siblings<kCount, true>(x, y); }, a, b));
    }
  }

  /// Undoes merged(), with prefixes in place of nodes.
  template <int kCount, class Op, class T>
  static LF_FN void split(const Op& op, const Lanes<T>& before, const Lanes<T>* lefts, Lanes<T>* packs) {
    if constexpr (kCount == 1) {
      *packs = before;
    } else {
      const Lanes<T> middle = mapped(op, before, lefts[kCount / 2]);
      split<kCount / 2>(
          op, each_channel([](auto x, auto y) { return paired<kCount, false>(x, y); }, before, middle), lefts,
          packs);
      split<kCount / 2>(
          op, each_channel([](auto x, auto y) { return paired<kCount, true>(x, y); }, before, middle),
          lefts + kCount / 2, packs + kCount / 2);
    }
  }

  /// Undoes siblings(): the first or the second of the two packs.
  template <int kCount, bool kSecond, class T>
  static LF_FN Lanes<T> paired(Lanes<T> left, Lanes<T> right) {
    const Tag<T> tag;
    if constexpr (HWY_TARGET != HWY_AVX2) {
      return Lanes<T>(kSecond ? hn::InterleaveWholeUpper(tag, left.raw, right.raw)
                              : hn::InterleaveWholeLower(tag, left.raw, right.raw));
    } else if constexpr (kCount == kLanes) {
      return siblings<kCount, kSecond>(left, right);
    } else {
      return Lanes<T>(kSecond ? hn::InterleaveUpper(tag, left.raw, right.raw)
                              : hn::InterleaveLower(tag, left.raw, right.raw));
    }
  }

  /// The first lane of each run of kHalf holds that run's node. In the end the run is the whole pack.
  template <int kHalf, class Op, class T>
  static LF_FN Lanes<T> folded(const Op& op, Lanes<T> nodes) {
    if constexpr (kHalf < kLanes) return folded<2 * kHalf>(op, mapped(op, nodes, right_nodes<kHalf>(nodes)));
    return nodes;
  }

  /// Brings lane kHalf of each run of twice that to its front. A short row waits for these shuffles, and a
  /// table look-up has several times their latency.
  template <int kHalf, class T>
  static LF_FN Lanes<T> right_nodes(Lanes<T> nodes) {
    if constexpr (kHalf == 1) {
      return Lanes<T>(hn::DupOdd(nodes.raw));
    } else if constexpr (kHalf == 2) {
      return Lanes<T>(hn::Shuffle1032(nodes.raw));
    } else if constexpr (kHalf == 4) {
      return Lanes<T>(hn::SwapAdjacentBlocks(nodes.raw));
    } else {
      return Lanes<T>(hn::ConcatUpperUpper(Tag<T>{}, nodes.raw, nodes.raw));
    }
  }

  /// The left or the right lane of each pair in two packs.
  template <int kCount, bool kRight, class T>
  static LF_FN Lanes<T> siblings(Lanes<T> a, Lanes<T> b) {
    const Tag<T> tag;
#if HWY_TARGET == HWY_AVX2
    // Crossing the 128-bit halves is slow here. Left for last, it gives the same order.
    if constexpr (kCount == kLanes)
      return Lanes<T>(kRight ? hn::ConcatUpperUpper(tag, b.raw, a.raw)
                             : hn::ConcatLowerLower(tag, b.raw, a.raw));
    const __m256 x = hn::BitCast(FloatTag{}, a.raw).raw;
    const __m256 y = hn::BitCast(FloatTag{}, b.raw).raw;
    constexpr int kLanesToTake = kRight ? 0xdd : 0x88;
    return Lanes<T>(hn::BitCast(tag, hn::Vec<FloatTag>{_mm256_shuffle_ps(x, y, kLanesToTake)}));
#else
    return Lanes<T>(kRight ? hn::ConcatOdd(tag, b.raw, a.raw) : hn::ConcatEven(tag, b.raw, a.raw));
#endif
  }

  /// The last lane of each run of kHalf holds that run's node. A run that is a right half takes in the node
  /// on its left, after the larger runs have done so. The other lanes take in the identity.
  template <int kHalf, class Op, class T>
  static LF_FN Lanes<T> add_left_halves(const Op& op, Lanes<T> prefix, Lanes<T> nodes) {
    if constexpr (kHalf < kLanes) {
      const Lanes<T> left =
          each_channel([](auto own, auto identity) { return left_nodes<kHalf>(own, identity); }, nodes,
                       Lanes<T>(op.identity()));
      prefix = add_left_halves<2 * kHalf>(op, prefix, mapped(op, left, nodes));
      if constexpr (!AnyPixel<T>) return mapped(op, prefix, left);
      // The identity of a compound value seldom keeps every bit, such as the sign of a zero.
      const Lanes<bool> is_right = (lane_numbers() & kHalf) == kHalf;
      return each_channel([&](auto taken, auto kept) { return lanefuse::select(is_right, taken, kept); },
                          mapped(op, prefix, left), prefix);
    }
    return prefix;
  }

  /// The cases are the same shuffle; the special ones have a fraction of the general one's latency.
  template <int kHalf, class T>
  static LF_FN Lanes<T> left_nodes(Lanes<T> nodes, Lanes<T> identity) {
    const Tag<T> tag;
    if constexpr (kHalf == 1) {
      return Lanes<T>(hn::OddEven(hn::DupEven(nodes.raw), identity.raw));
    } else if constexpr (kHalf == 2) {
      const hn::Repartition<double, Tag<T>> pairs;
      return Lanes<T>(hn::BitCast(tag, hn::OddEven(hn::BitCast(pairs, hn::Broadcast<1>(nodes.raw)),
                                                   hn::BitCast(pairs, identity.raw))));
    } else if constexpr (kLanes == 8) {
      return Lanes<T>(hn::ConcatLowerLower(tag, hn::Broadcast<3>(nodes.raw), identity.raw));
    } else {
      const auto sources = hn::IndicesFromVec(tag, ((lane_numbers() & -2 * kHalf) + (kHalf - 1)).raw);
      return lanefuse::select((lane_numbers() & kHalf) == kHalf,
                              Lanes<T>(hn::TableLookupLanes(nodes.raw, sources)), identity);
    }
  }
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
