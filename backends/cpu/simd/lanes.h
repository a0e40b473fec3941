#pragma once

#include <array>
#include <cstring>

#include <lanefuse/backends/cpu/simd/highway.h>
#include <lanefuse/core/error.h>
#include <lanefuse/core/execution_model/operations/operation.h>
#include <lanefuse/core/math/cast.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

using FloatTag = hn::ScalableTag<float>;

/// Every type has as many lanes as a native vector has floats.
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(FloatTag{}));

/// Types with vector arithmetic.
template <class T>
concept Word = OneOf<T, float, int32_t, uint32_t>;

/// Types held in a Highway vector. bool is a mask, a pixel is the Lanes of each channel, and any other type
/// is an array that goes lane by lane.
template <class T>
concept Native = Word<T> || NarrowFloat<T> || SmallInteger<T>;

template <Native T>
using Tag = hn::Rebind<std::conditional_t<NarrowFloat<T>, hwy::UnsignedFromSize<sizeof(T)>, T>, FloatTag>;

template <class T>
struct Lanes;

template <class T>
struct RawOf {
  using Type = std::array<T, kLanes>;
};
template <Native T>
struct RawOf<T> {
  using Type = hn::Vec<Tag<T>>;
};
template <>
struct RawOf<bool> {
  using Type = hn::Mask<FloatTag>;
};

template <class T, int N>
struct RawOf<Pixel<T, N>> {
  using Type = Pixel<Lanes<T>, N>;
};

// Unoptimised, clang gives Highway's interleaving a frame of 22 KB, a third of the stack that a call may use.
#if defined(__clang__) && !defined(__OPTIMIZE__)
inline constexpr bool kInterleaves = false;
#else
inline constexpr bool kInterleaves = true;
#endif

template <class T, int N>
LF_FN Pixel<Lanes<T>, N> load_pixels(const Pixel<T, N>* from) {
  if constexpr (kInterleaves && Native<T> && N > 1) {
    const auto* const bits = reinterpret_cast<const hn::TFromD<Tag<T>>*>(from);
    Pixel<Lanes<T>, N> p;
    if constexpr (N == 2) hn::LoadInterleaved2(Tag<T>{}, bits, p[0].raw, p[1].raw);
    if constexpr (N == 3) hn::LoadInterleaved3(Tag<T>{}, bits, p[0].raw, p[1].raw, p[2].raw);
    if constexpr (N == 4) hn::LoadInterleaved4(Tag<T>{}, bits, p[0].raw, p[1].raw, p[2].raw, p[3].raw);
    return p;
  } else {
    return generate_pixel<N>(
        [&](int c) { return Lanes<T>::generate([&](int lane) { return from[lane][c]; }); });
  }
}

template <class T, int N>
LF_FN void store_pixels(const Pixel<Lanes<T>, N>& p, Pixel<T, N>* to) {
  if constexpr (kInterleaves && Native<T> && N > 1) {
    auto* const bits = reinterpret_cast<hn::TFromD<Tag<T>>*>(to);
    if constexpr (N == 2) hn::StoreInterleaved2(p[0].raw, p[1].raw, Tag<T>{}, bits);
    if constexpr (N == 3) hn::StoreInterleaved3(p[0].raw, p[1].raw, p[2].raw, Tag<T>{}, bits);
    if constexpr (N == 4) hn::StoreInterleaved4(p[0].raw, p[1].raw, p[2].raw, p[3].raw, Tag<T>{}, bits);
  } else {
    for (int c = 0; c < N; ++c) {
      const auto values = p[c].to_array();
      for (int lane = 0; lane < kLanes; ++lane) to[lane][c] = values[lane];
    }
  }
}

/// The V of an exec() on the CPU. It behaves as a T does, kLanes at a time.
template <class T>
struct Lanes {
  using Lane = T;
  using Raw = typename RawOf<T>::Type;
  Raw raw;

  Lanes() = default;
  LF_FN explicit Lanes(const Raw& vector) : raw(vector) {}
  LF_FN Lanes(T value) {
    if constexpr (NarrowFloat<T>) {
      raw = hn::Set(Tag<T>{}, value.bits);
    } else if constexpr (Native<T>) {
      raw = hn::Set(Tag<T>{}, value);
    } else if constexpr (std::same_as<T, bool>) {
      raw = hn::FirstN(FloatTag{}, value ? kLanes : 0);
    } else if constexpr (AnyPixel<T>) {
      for (int c = 0; c < kChannelsOf<T>; ++c) raw[c] = value[c];
    } else {
      raw.fill(value);
    }
  }

  template <class From>
  LF_FN explicit Lanes(const Lanes<From>& other) : Lanes(Cast<T>{}.exec(other)) {}

  explicit operator bool() const {
    static_assert(kNever<T>,
                  "lanefuse: an exec() can't branch on its values, which are whole vectors on the CPU; use "
                  "lanefuse::select, or add 'static constexpr bool kLaneByLane = true;'");
    return false;
  }

  /// Each std:: function has an overload for this type, and nothing else asks for it.
  template <std::same_as<long double> Scalar>
  operator Scalar() const {
    static_assert(kNever<Scalar>,
                  "lanefuse: a std:: function can't take an exec()'s values, which are whole vectors on the "
                  "CPU; use lanefuse's functions, or add 'static constexpr bool kLaneByLane = true;'");
    return 0;
  }

  static LF_FN Lanes load(const T* from) {
    if constexpr (Native<T>) {
      return Lanes(hn::LoadU(Tag<T>{}, reinterpret_cast<const hn::TFromD<Tag<T>>*>(from)));
    } else if constexpr (std::same_as<T, bool>) {
      const Tag<int32_t> ints;
      const auto flags =
          hn::PromoteTo(ints, Lanes<uint8_t>::load(reinterpret_cast<const uint8_t*>(from)).raw);
      return Lanes(hn::RebindMask(FloatTag{}, hn::Ne(flags, hn::Zero(ints))));
    } else if constexpr (AnyPixel<T>) {
      return Lanes(load_pixels(from));
    } else {
      Lanes lanes;
      std::memcpy(lanes.raw.data(), from, sizeof(Raw));
      return lanes;
    }
  }

  LF_FN void store(T* to) const {
    if constexpr (Native<T>) {
      hn::StoreU(raw, Tag<T>{}, reinterpret_cast<hn::TFromD<Tag<T>>*>(to));
    } else if constexpr (std::same_as<T, bool>) {
      const Tag<int32_t> ints;
      const auto flags = hn::IfThenElseZero(hn::RebindMask(ints, raw), hn::Set(ints, 1));
      Lanes<uint8_t>(hn::DemoteTo(Tag<uint8_t>{}, flags)).store(reinterpret_cast<uint8_t*>(to));
    } else if constexpr (AnyPixel<T>) {
      store_pixels(raw, to);
    } else {
      std::memcpy(to, raw.data(), sizeof(Raw));
    }
  }

  template <class ValueAt>
  static LF_FN Lanes generate(const ValueAt& value_at) {
    std::array<T, kLanes> values;
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = value_at(lane);
    return load(values.data());
  }

  [[nodiscard]] LF_FN std::array<T, kLanes> to_array() const {
    std::array<T, kLanes> values;
    store(values.data());
    return values;
  }
};

/// A pack as an exec() sees it: pixels are a Pixel of Lanes, not Lanes of pixels.
template <class T>
LF_FN const auto& unpacked(const Lanes<T>& pack) {
  if constexpr (AnyPixel<T>) {
    return pack.raw;
  } else {
    return pack;
  }
}

template <class Op, class... T>
LF_FN Lanes<ResultOf<Op, T...>> mapped(const Op& op, const Lanes<T>&... packs) {
  return Lanes<ResultOf<Op, T...>>(lanefuse::apply(op, unpacked(packs)...));
}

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

LF_FN Lanes<int32_t> lane_numbers() { return Lanes<int32_t>(hn::Iota(Tag<int32_t>{}, 0)); }

/// Calls a scalar function on each lane.
template <class Function, class... T>
LF_FN auto lane_by_lane(const Function& function, const Lanes<T>&... lanes) {
  using Result = std::remove_cvref_t<decltype(function(std::declval<T>()...))>;
  const auto on_arrays = [&](const auto&... arrays) {
    return Lanes<Result>::generate([&](int lane) { return function(arrays[lane]...); });
  };
  return on_arrays(lanes.to_array()...);
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
