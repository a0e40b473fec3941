#pragma once

#include <lanefuse/backends/cpu/lane_math.h>
#include <lanefuse/core/execution_model/slot.h>

// Elements at a vector of columns, fetched as 32-bit words and taken apart in registers.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The four bytes from `kOffset` on in each element. Where they would reach past the row, the load starts
/// earlier and is shifted down.
template <int kOffset, class T>
LF_FN Lanes<uint32_t> gather_words(const T* first, int32_t stride, int columns, Lanes<int32_t> x) {
  constexpr int kSize = sizeof(T);
  const Tag<uint32_t> words;
  const auto* const base = reinterpret_cast<const uint32_t*>(first);
  const int32_t step = stride * int32_t{sizeof(ChannelOf<T>)};
  const Lanes<int32_t> offsets = x * step + kOffset;
  if constexpr (kOffset + 4 <= kSize) {
    return Lanes<uint32_t>(hn::GatherOffset(words, base, offsets.raw));
  } else {
    const Lanes<int32_t> inside = lanefuse::min(offsets, (columns - 1) * step + kSize - 4);
    const auto early_bits = lanefuse::bit_cast<uint32_t>((offsets - inside) << 3);
    return Lanes<uint32_t>(hn::Shr(hn::GatherOffset(words, base, inside.raw), early_bits.raw));
  }
}

/// The T that lies `kShift` bits up in each word, widened.
template <Native T, int kShift>
LF_FN Lanes<Widened<T>> channel_in_words(Lanes<uint32_t> words) {
  constexpr int kBits = 8 * sizeof(T);
  if constexpr (Word<T>) {
    return lanefuse::bit_cast<T>(words);
  } else if constexpr (std::signed_integral<T>) {
    return lanefuse::bit_cast<int32_t>(words << (32 - kBits - kShift)) >> (32 - kBits);
  } else {
    const Lanes<uint32_t> bits = (words >> kShift) & ((1U << kBits) - 1);
    if constexpr (NarrowFloat<T>) {
      return T::Format::decode(bits);
    } else {
      return lanefuse::bit_cast<int32_t>(bits);
    }
  }
}

template <class T>
LF_FN void prefetch_sample(const T* first, int32_t stride, Hint<Lanes<int32_t>> x) {
  __builtin_prefetch(advanced(first, hn::GetLane(x.upcoming.raw) * stride));
}

template <class T>
  requires Native<ChannelOf<T>>
LF_FN auto lanewise_gather(const T* first, int32_t stride, int columns, Lanes<int32_t> x) {
  using Channel = ChannelOf<T>;
  const auto words = with_indices<(sizeof(T) + 3) / 4>(
      [&](auto... word) { return std::array{gather_words<4 * word.value>(first, stride, columns, x)...}; });
  const auto channel_at = [&](auto channel) {
    constexpr int kByte = channel.value * sizeof(Channel);
    return channel_in_words<Channel, 8 * (kByte % 4)>(words[kByte / 4]);
  };
  return with_indices<kChannelsOf<T>>(
      [&](auto... channel) { return WithChannel<T, Lanes<Widened<Channel>>>{channel_at(channel)...}; });
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
