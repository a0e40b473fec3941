#pragma once

#include <lanefuse/backends/cpu/gather.h>
#include <lanefuse/core/execution_model/thread_fusion.h>
#include <lanefuse/core/execution_model/tree_order.h>

// The primitives on packs that core asks of a backend, plus the shuffles that the CPU's trees use.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Types whose packs the trees can shuffle.
template <class T>
concept WordChannels = Word<ChannelOf<T>>;

/// Applies a function of single vectors to each channel of some packs.
template <class T, class Function, class... Others>
LF_FN Lanes<T> each_channel(const Function& function, const Lanes<T>& pack, const Others&... others) {
  if constexpr (AnyPixel<T>) {
    return Lanes<T>(
        generate_pixel<kChannelsOf<T>>([&](int c) { return function(pack.raw[c], others.raw[c]...); }));
  } else {
    return function(pack, others...);
  }
}

/// `combine(op)` gives a pack. A product mends its NaNs, and one test at the end shows whether any arose.
template <class Op, class Combine>
LF_FN auto with_quickest(const Op& op, const Combine& combine) {
  if constexpr (std::same_as<Op, Product<float>>) {
    struct Plain : Op, Times {
      using Times::exec;
    };
    const auto plain = combine(Plain{});
    if (!lanewise_any(lanefuse::is_nan(plain))) [[likely]]
      return plain;
  }
  return combine(op);
}

/// A pack is one native vector.
struct VectorSimd {
  static constexpr int kWidth = kLanes;
  template <class T>
  using Pack = Lanes<T>;

  /// Stores go past the caches, which saves reading the lines that they overwrite.
  bool streaming = false;

  static LF_FN bool is_aligned(const void* /*address*/) { return true; }

  template <class T>
  static LF_FN Lanes<T> load(const T* from, bool exists) {
    if (!exists) return T{};
    return Lanes<T>::load(from);
  }

  template <class T>
  LF_FN void store(T* to, const Lanes<T>& pack) const {
    using Channel = ChannelOf<T>;
    constexpr size_t kBytes = sizeof(Channel) * kWidth;
    if constexpr (Native<Channel> && kBytes >= 16) {
      if (streaming && reinterpret_cast<uintptr_t>(to) % kBytes == 0) {
        const auto in_order = pack.to_array();
        for (int first = 0; first < kChannelsOf<T> * kWidth; first += kWidth) {
          hn::Stream(Lanes<Channel>::load(first_channel(in_order.data()) + first).raw, Tag<Channel>{},
                     reinterpret_cast<hn::TFromD<Tag<Channel>>*>(to) + first);
        }
        return;
      }
    }
    pack.store(to);
  }

  template <class T>
  static LF_FN Lanes<T> broadcast(const T& value) {
    return value;
  }

  template <class T, class ValueAt>
  static LF_FN Lanes<T> generate(const ValueAt& value_at) {
    return Lanes<T>::generate(value_at);
  }

  template <class T, class Visit>
  static LF_FN void for_each_lane(const Lanes<T>& pack, const Visit& visit) {
    const auto values = pack.to_array();
    for (int lane = 0; lane < kWidth; ++lane) visit(lane, values[lane]);
  }

  template <class To, class From>
  static LF_FN Lanes<To> convert(const Lanes<From>& pack) {
    return map(Cast<To>{}, pack);
  }

  template <class Op, class... T>
  static LF_FN Lanes<ResultOf<Op, T...>> map(const Op& op, const Lanes<T>&... packs) {
    return Lanes<ResultOf<Op, T...>>(lanefuse::apply(op, unpacked(packs)...));
  }

  /// The first `count` lanes, last first.
  template <class T>
  static LF_FN Lanes<T> mirrored(const Lanes<T>& pack, int count) {
    if constexpr (Native<ChannelOf<T>>) {
      using Channel = Lanes<ChannelOf<T>>;
      if (count == kWidth)
        return each_channel(
            [](Channel lanes) { return Channel(hn::Reverse(Tag<ChannelOf<T>>{}, lanes.raw)); }, pack);
    }
    const auto values = pack.to_array();
    return generate<T>([&](int lane) { return values[std::max(0, count - 1 - lane)]; });
  }

  /// The node of each of kWidth packs.
  template <class Op, class T>
  static LF_FN Lanes<T> nodes(const Op& op, const Lanes<T> (&packs)[kWidth]) {
    if constexpr (WordChannels<T>) {
      return with_quickest(
          op, [&](const auto& with) LANEFUSE_DETAIL_INLINE { return merged<kWidth>(with, packs); });
    } else {
      return generate<T>([&](int pack) { return node(op, packs[pack]); });
    }
  }

  /// The node of one pack.
  template <class Op, class T>
  static LF_FN T node(const Op& op, const Lanes<T>& pack) {
    const auto values = pack.to_array();
    return node_of<kWidth>(op, [&](int lane) { return values[lane]; });
  }

  /// The exclusive prefixes of a pack, given the first.
  template <class Op, class T>
  static LF_FN Lanes<T> prefixes(const Op& op, const T& first, const Lanes<T>& pack) {
    if constexpr (WordChannels<T>) {
      return with_quickest(op, [&](const auto& with) LANEFUSE_DETAIL_INLINE {
        return add_left_halves<1>(with, Lanes<T>(first), pack);
      });
    } else {
      const auto values = pack.to_array();
      std::array<T, kWidth> result;
      prefixes_of<kWidth>(
          op, first, [&](int lane) { return values[lane]; },
          [&](int lane, const T& prefix) { result[lane] = prefix; });
      return Lanes<T>::load(result.data());
    }
  }

 private:
  /// kCount packs in one, each lane a node of kCount elements. Merging two of these pairs up neighbouring
  /// lanes.
  template <int kCount, class Op, class T>
  static LF_FN Lanes<T> merged(const Op& op, const Lanes<T>* packs) {
    if constexpr (kCount == 1) {
      return *packs;
    } else {
      const Lanes<T> a = merged<kCount / 2>(op, packs);
      const Lanes<T> b = merged<kCount / 2>(op, packs + kCount / 2);
      return map(op, each_channel([](auto x, auto y) { return siblings<kCount, false>(x, y); }, a, b),
                 each_channel([](auto x, auto y) { return siblings<kCount, true>(x, y); }, a, b));
    }
  }

  /// The left or the right lane of each pair in two packs.
  template <int kCount, bool kRight, class T>
  static LF_FN Lanes<T> siblings(Lanes<T> a, Lanes<T> b) {
    const Tag<T> tag;
#if HWY_TARGET == HWY_AVX2
    // Crossing the 128-bit halves is slow here. Left for last, it gives the same order.
    if constexpr (kCount == kWidth)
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
    if constexpr (kHalf < kWidth) {
      const Lanes<T> left =
          each_channel([](auto own, auto identity) { return left_nodes<kHalf>(own, identity); }, nodes,
                       Lanes<T>(op.identity()));
      prefix = add_left_halves<2 * kHalf>(op, prefix, map(op, left, nodes));
      if constexpr (!AnyPixel<T>) return map(op, prefix, left);
      // The identity of a compound value seldom keeps every bit, such as the sign of a zero.
      const Lanes<bool> is_right = (lane_numbers() & kHalf) == kHalf;
      return each_channel([&](auto taken, auto kept) { return lanefuse::select(is_right, taken, kept); },
                          map(op, prefix, left), prefix);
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
    } else if constexpr (kWidth == 8) {
      return Lanes<T>(hn::ConcatLowerLower(tag, hn::Broadcast<3>(nodes.raw), identity.raw));
    } else {
      const auto sources = hn::IndicesFromVec(tag, ((lane_numbers() & -2 * kHalf) + (kHalf - 1)).raw);
      return lanefuse::select((lane_numbers() & kHalf) == kHalf,
                              Lanes<T>(hn::TableLookupLanes(nodes.raw, sources)), identity);
    }
  }
};

/// For TF::DISABLED: a pack is one plain value, which a debugger can show.
struct ScalarSimd {
  static constexpr int kWidth = 1;
  template <class T>
  using Pack = T;

  bool streaming = false;

  template <class T>
  static LF_FN T broadcast(const T& value) {
    return value;
  }
  template <class T, class ValueAt>
  static LF_FN T generate(const ValueAt& value_at) {
    return value_at(0);
  }
  template <class T, class Visit>
  static LF_FN void for_each_lane(const T& value, const Visit& visit) {
    visit(0, value);
  }
  template <class To, class From>
  static LF_FN To convert(const From& value) {
    return lanefuse::cast<To>(value);
  }
  template <class Op, class... T>
  static LF_FN auto map(const Op& op, const T&... values) {
    return lanefuse::apply(op, values...);
  }
  template <class T>
  static LF_FN T mirrored(const T& value, int /*count*/) {
    return value;
  }
  template <class Op, class T>
  static LF_FN T prefixes(const Op& /*op*/, const T& first, const T& /*value*/) {
    return first;
  }
};

template <TF kFusion>
using SimdFor = std::conditional_t<kFusion == TF::ENABLED, VectorSimd, ScalarSimd>;

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
