#pragma once

#include <lanefuse/backends/cpu/lane_math.h>

// Elements at a vector of columns, fetched as 32-bit words and taken apart in registers.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The four bytes from `kOffset` on in each element. Where they would reach past the row, the load starts
/// earlier and is shifted down.
template <int kOffset, class T>
LF_FN Lanes<uint32_t> gather_words(const T* first, Lanes<int32_t> x, int columns) {
  constexpr int kSize = sizeof(T);
  const Tag<uint32_t> words;
  const auto* const base = reinterpret_cast<const uint32_t*>(first);
  const Lanes<int32_t> offsets = (kSize == 3 ? x + x + x : x * kSize) + kOffset;
  if constexpr (kOffset + 4 <= kSize) {
    return Lanes<uint32_t>(hn::GatherOffset(words, base, offsets.raw));
  } else {
    const Lanes<int32_t> inside(hn::Min(offsets.raw, hn::Set(Tag<int32_t>{}, columns * kSize - 4)));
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

/// Whether lanewise_gather() works on a row of this many bytes.
LF_FN bool lanewise_can_gather(Lanes<int32_t> /*x*/, int64_t row_bytes) {
  return row_bytes >= 4 && std::in_range<int32_t>(row_bytes);
}

template <class T>
  requires Native<ChannelOf<T>>
LF_FN auto lanewise_gather(const T* first, Lanes<int32_t> x, int columns) {
  using Channel = ChannelOf<T>;
  const auto words = with_indices<(sizeof(T) + 3) / 4>(
      [&](auto... word) { return std::array{gather_words<4 * word.value>(first, x, columns)...}; });
  const auto channel_at = [&](auto channel) {
    constexpr int kByte = channel.value * sizeof(Channel);
    return channel_in_words<Channel, 8 * (kByte % 4)>(words[kByte / 4]);
  };
  return with_indices<kChannelsOf<T>>(
      [&](auto... channel) { return WithChannel<T, Lanes<Widened<Channel>>>{channel_at(channel)...}; });
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
