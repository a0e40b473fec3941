#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <lanefuse/core/with_indices.h>

namespace lanefuse {

/// N channels that lie together in memory. In an exec() it has the operators and functions of its channels,
/// and they apply to each.
template <class T, int N>
struct Pixel {
  static_assert(N >= 1 && N <= 4, "lanefuse: a Pixel has 1 to 4 channels");
  T channels[N];

  Pixel() = default;
  /// The same value in every channel.
  LF_FN Pixel(T all) {
    for (T& channel : channels) channel = all;
  }
  template <std::same_as<T> Vector = T>
  LF_FN Pixel(typename Vector::Lane all) : Pixel(T(all)) {}
  LF_FN Pixel(T a, T b)
    requires(N == 2)
      : channels{a, b} {}
  LF_FN Pixel(T a, T b, T c)
    requires(N == 3)
      : channels{a, b, c} {}
  LF_FN Pixel(T a, T b, T c, T d)
    requires(N == 4)
      : channels{a, b, c, d} {}

  LF_FN T& operator[](int channel) { return channels[channel]; }
  LF_FN const T& operator[](int channel) const { return channels[channel]; }
};
template <class T, class... Rest>
Pixel(T, Rest...) -> Pixel<T, 1 + static_cast<int>(sizeof...(Rest))>;

namespace detail {

template <class T>
struct PixelTraits {
  static constexpr int kChannels = 1;
  using Channel = T;
  template <class Other>
  using With = Other;
};
template <class T, int N>
struct PixelTraits<Pixel<T, N>> {
  static constexpr int kChannels = N;
  using Channel = T;
  template <class Other>
  using With = Pixel<Other, N>;
};

// Any other type counts as its own single channel.
template <class T>
inline constexpr int kChannelsOf = PixelTraits<std::remove_cvref_t<T>>::kChannels;
template <class T>
using ChannelOf = typename PixelTraits<std::remove_cvref_t<T>>::Channel;
template <class T, class Channel>
using WithChannel = typename PixelTraits<std::remove_cvref_t<T>>::template With<Channel>;

template <class T>
concept AnyPixel = !std::same_as<ChannelOf<T>, std::remove_cvref_t<T>>;
template <class T>
concept NoPixel = !AnyPixel<T>;

/// A value that is no pixel stands in every channel.
template <class V>
LF_FN const auto& channel_of(const V& value, [[maybe_unused]] int channel) {
  if constexpr (AnyPixel<V>) {
    return value[channel];
  } else {
    return value;
  }
}

template <int N, class ChannelAt>
LF_FN auto generate_pixel(const ChannelAt& channel_at) {
  return with_indices<N>([&](auto... channel) { return Pixel{channel_at(channel.value)...}; });
}

template <class T>
LF_FN auto* first_channel(T* element) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<T>, const ChannelOf<T>, ChannelOf<T>>*>(element);
}

/// Pointer arithmetic in the unit of a view's strides.
template <class T>
LF_FN T* advanced(T* element, int64_t channels) {
  return reinterpret_cast<T*>(first_channel(element) + channels);
}

}  // namespace detail
}  // namespace lanefuse
