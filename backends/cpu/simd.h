#pragma once

#include <lanefuse/backends/cpu/lane_math.h>
#include <lanefuse/core/execution_model/thread_fusion.h>

// The primitives on packs that core asks of a backend, plus the shuffles that the CPU's trees use.

namespace lanefuse::detail::cpu {
inline namespace HWY_NAMESPACE {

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
    constexpr size_t kBytes = sizeof(T) * kWidth;
    if constexpr (Native<T> && kBytes >= 16) {
      if (streaming && reinterpret_cast<uintptr_t>(to) % kBytes == 0) {
        return hn::Stream(pack.raw, Tag<T>{}, reinterpret_cast<hn::TFromD<Tag<T>>*>(to));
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
    return Cast<To>{}.exec(pack);
  }

  template <class Op, class... T>
  static LF_FN Lanes<ResultOf<Op, T...>> map(const Op& op, const Lanes<T>&... packs) {
    if constexpr (LaneByLane<Op>) {
      return lane_by_lane([&](const T&... values) { return op.exec(values...); }, packs...);
    } else {
      return op.exec(packs...);
    }
  }

  template <class T>
  static LF_FN T first_lane(const Lanes<T>& pack) {
    return pack.to_array()[0];
  }

  static LF_FN Lanes<int32_t> greater(Lanes<int32_t> a, Lanes<int32_t> b) { return Lanes<int32_t>(hn::Max(a.raw, b.raw)); }
  static LF_FN int32_t greatest_lane(Lanes<int32_t> pack) { return hn::ReduceMax(Tag<int32_t>{}, pack.raw); }

  /// Splits the elements of a and then b into those at even and those at odd places.
  template <class T>
  static LF_FN std::array<Lanes<T>, 2> unzip(const Lanes<T>& a, const Lanes<T>& b) {
    if constexpr (Word<T>) {
      return {Lanes<T>(hn::ConcatEven(Tag<T>{}, b.raw, a.raw)), Lanes<T>(hn::ConcatOdd(Tag<T>{}, b.raw, a.raw))};
    } else {
      return rearranged(a, b, [](int half, int lane) { return 2 * lane + half; });
    }
  }

  /// Undoes unzip.
  template <class T>
  static LF_FN std::array<Lanes<T>, 2> zip(const Lanes<T>& even, const Lanes<T>& odd) {
    if constexpr (Word<T>) {
      return {Lanes<T>(hn::InterleaveWholeLower(Tag<T>{}, even.raw, odd.raw)),
              Lanes<T>(hn::InterleaveWholeUpper(Tag<T>{}, even.raw, odd.raw))};
    } else {
      return rearranged(even, odd, [](int half, int lane) { return lane % 2 * kWidth + (half * kWidth + lane) / 2; });
    }
  }

 private:
  template <class T, class Source>
  static LF_FN std::array<Lanes<T>, 2> rearranged(const Lanes<T>& a, const Lanes<T>& b, const Source& source) {
    std::array<T, size_t{2} * kWidth> both;
    a.store(both.data());
    b.store(both.data() + kWidth);
    return {generate<T>([&](int lane) { return both[source(0, lane)]; }),
            generate<T>([&](int lane) { return both[source(1, lane)]; })};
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
    return Cast<To>{}.exec(value);
  }
  template <class Op, class... T>
  static LF_FN auto map(const Op& op, const T&... values) {
    return op.exec(values...);
  }
  template <class T>
  static LF_FN T first_lane(const T& value) {
    return value;
  }
  static LF_FN int32_t greater(int32_t a, int32_t b) { return a < b ? b : a; }
  static LF_FN int32_t greatest_lane(int32_t value) { return value; }
  template <class T>
  static LF_FN std::array<T, 2> unzip(const T& a, const T& b) {
    return {a, b};
  }
  template <class T>
  static LF_FN std::array<T, 2> zip(const T& even, const T& odd) {
    return {even, odd};
  }
};

template <TF kFusion>
using SimdFor = std::conditional_t<kFusion == TF::ENABLED, VectorSimd, ScalarSimd>;

}  // namespace HWY_NAMESPACE
}  // namespace lanefuse::detail::cpu
