#pragma once

#include <lanefuse/backends/cpu/reduce/lane_tree.h>
#include <lanefuse/backends/cpu/runtime/arena.h>
#include <lanefuse/backends/cpu/simd/gather.h>
#include <lanefuse/backends/cpu/tuning.h>
#include <lanefuse/core/execution_model/thread_fusion.h>

// The CPU's two Simds, as core's concepts.h describes them.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A pack is one native vector.
struct VectorSimd {
  static constexpr int kWidth = kLanes;
  template <class T>
  using Pack = Lanes<T>;
  template <class T, size_t kCount>
  using Packs = LocalArray<Lanes<T>, kCount>;

  /// Stores go past the caches, which saves reading the lines that they overwrite.
  bool streaming = false;

  /// A Write's stores may be streamed only if its is_wide() holds for this too.
  struct Streamed {
    template <class T>
    static LF_FN bool is_aligned(const T* address) {
      return reinterpret_cast<uintptr_t>(address) % (sizeof(ChannelOf<T>) * kWidth) == 0;
    }
  };

  static LF_FN bool is_aligned(const void* /*address*/) { return true; }

  /// A window of them, for an absent operand to load. That spares a branch for each pack.
  template <Native T>
  static LF_FN const T* zeros() {
    static std::array<T, kReducingWindow> window;  // Not const, or it would take up room in the binary.
    return window.data();
  }

  template <class T>
  static LF_FN Lanes<T> load(const T* from, bool exists) {
    if (!exists) return T{};
    return Lanes<T>::load(from);
  }

  template <class T>
  static LF_FN Lanes<T> load_misaligned(const T* from) {
    return Lanes<T>::load(from);
  }

#if !HWY_MEM_OPS_MIGHT_FAULT  // Elsewhere Highway would take them piece by piece.
  template <Native T>
  static LF_FN Lanes<T> load_first(const T* from, int count) {
    return Lanes<T>(hn::LoadNOr(Lanes<T>(from[count - 1]).raw, Tag<T>{},
                                reinterpret_cast<const hn::TFromD<Tag<T>>*>(from), count));
  }

  template <Native T>
  static LF_FN void store_first(T* to, int count, const Lanes<T>& pack) {
    hn::StoreN(pack.raw, Tag<T>{}, reinterpret_cast<hn::TFromD<Tag<T>>*>(to), count);
  }
#endif

  static LF_FN bool can_load_staged(int /*column*/) { return true; }
  template <class T>
  static LF_FN Lanes<T> load_staged(const T* from) {
    return Lanes<T>::load(from);
  }

  template <class T>
  static LF_FN Lanes<T> swapped_pairs(const Lanes<T>& pack) {
    return Lanes<T>(hn::Reverse2(Tag<T>{}, pack.raw));
  }

  template <class T>
  LF_FN void store(T* to, const Lanes<T>& pack) const {
    using Channel = ChannelOf<T>;
    constexpr size_t kBytes = sizeof(Channel) * kWidth;
    if constexpr (Native<Channel> && kBytes >= 16) {
      if (streaming) {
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
    return mapped(op, packs...);
  }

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

  template <class Op, class T>
  static LF_FN Lanes<T> scanned(const Op& op, const T& first, const Lanes<T>& pack, bool exclusive) {
    return scanned(op, LaneTree::prefixes(op, first, pack), pack, exclusive);
  }

  /// From all the pack's prefixes, which LanePrefixes finds.
  template <class Op, class T>
  static LF_FN Lanes<T> scanned(const Op& op, const Lanes<T>& before, const Lanes<T>& pack, bool exclusive) {
    return exclusive ? before : map(op, before, pack);
  }
};

/// For TF::DISABLED: a pack is one plain value, which a debugger can show.
struct ScalarSimd {
  static constexpr int kWidth = 1;
  template <class T>
  using Pack = T;
  template <class T, size_t kCount>
  using Packs = LocalArray<T, kCount>;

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
  static LF_FN T scanned(const Op& op, const T& before, const T& value, bool exclusive) {
    return exclusive ? before : map(op, before, value);
  }
};

template <TF kFusion>
using SimdFor = std::conditional_t<kFusion == TF::ENABLED, VectorSimd, ScalarSimd>;

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
