#pragma once

#include <lanefuse/backends/cpu/simd/lane_math.h>
#include <lanefuse/core/execution_model/operations/slot.h>

// Elements at a vector of columns, fetched as 32-bit words and taken apart in registers.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// 16 bytes for each four lanes, from the offset in the first of them.
template <class Bytes>
LF_FN hn::Vec<Bytes> load_blocks(Bytes bytes, const uint8_t* row, Lanes<int32_t> offsets) {
  if constexpr (hn::MaxLanes(Bytes{}) == 16) {
    return hn::LoadU(bytes, row + hn::GetLane(offsets.raw));
  } else {
    const hn::Half<Bytes> block;
    const int32_t upper =
        hn::GetLane(hn::UpperHalf(hn::Repartition<int32_t, hn::Half<Bytes>>{}, offsets.raw));
    return hn::Combine(bytes, hn::LoadU(block, row + upper),
                       hn::LoadU(block, row + hn::GetLane(offsets.raw)));
  }
}

/// The word at `within` bytes from `starts`, where each four lanes share a start and lie in 32 bytes from it.
template <class Byte>
LF_FN Lanes<uint32_t> shuffle_words(const Byte* row, Lanes<int32_t> starts, Lanes<uint32_t> within) {
  const hn::Repartition<Byte, FloatTag> bytes;
  const auto lowest_byte = hn::And(hn::Iota(bytes, 0), hn::Set(bytes, 12));
  const auto index = hn::Add(hn::TableLookupBytes(hn::BitCast(bytes, within.raw), lowest_byte),
                             hn::And(hn::Iota(bytes, 0), hn::Set(bytes, 3)));
  const auto pick = [&](const uint8_t* from) {
    return hn::TableLookupBytes(load_blocks(bytes, from, starts), hn::And(index, hn::Set(bytes, 15)));
  };
  return Lanes<uint32_t>(hn::BitCast(
      Tag<uint32_t>{}, hn::IfThenElse(hn::TestBit(index, hn::Set(bytes, 16)), pick(row + 16), pick(row))));
}

/// The four bytes at `within` bytes from `start`, out of the two vectors that lie there.
LF_FN Lanes<uint32_t> permute_words(const uint8_t* start, Lanes<uint32_t> within) {
  const Tag<uint32_t> words;
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const auto word_at = [&](Lanes<uint32_t> index) {
    return hn::TwoTablesLookupLanes(words, hn::BitCast(words, hn::LoadU(bytes, start)),
                                    hn::BitCast(words, hn::LoadU(bytes, start + 4 * kLanes)),
                                    hn::IndicesFromVec(words, index.raw));
  };
  // The second word is the first again where that holds all four bytes.
  const auto low = hn::Shr(word_at(within >> 2), ((within << 3) & 31U).raw);
  const auto high =
      hn::Shl(word_at(((within + 3U) >> 2) & (2U * kLanes - 1)), ((0U - (within << 3)) & 31U).raw);
  return Lanes<uint32_t>(hn::Or(low, high));
}

/// The four bytes from `kOffset` on in each element. Nothing outside the row is read.
template <int kOffset, class T>
LF_FN Lanes<uint32_t> gather_words(const T* first, int32_t stride, int columns, Lanes<int32_t> x) {
  constexpr int kSize = sizeof(T);
  const Tag<uint32_t> words;
  const int32_t step = stride * int32_t{sizeof(ChannelOf<T>)};
  const int32_t row_bytes = (columns - 1) * step + kSize;
  const Lanes<int32_t> offsets = x * step + kOffset;
  // Gathers are slow or missing on most CPUs, and a mild scale keeps neighbours close.
  if constexpr (kLanes == 16 && kSize <= 4) {
    const int32_t start = std::min(hn::GetLane(offsets.raw), row_bytes - 128);
    const auto within = lanefuse::bit_cast<uint32_t>(offsets - start);
    if (row_bytes >= 128 && !lanewise_any(within > 128U - kSize))
      return permute_words(reinterpret_cast<const uint8_t*>(first) + start, within);
  } else if constexpr (kSize <= 4) {
    const Lanes<int32_t> starts =
        lanefuse::min(Lanes<int32_t>(hn::Broadcast<0>(offsets.raw)), row_bytes - 32);
    const Lanes<int32_t> within = offsets - starts;
    if (row_bytes >= 32 && hn::AllTrue(FloatTag{}, (((within | (within + (kSize - 1))) & ~31) == 0).raw))
      return shuffle_words(reinterpret_cast<const uint8_t*>(first), starts,
                           lanefuse::bit_cast<uint32_t>(within));
  }
  const auto* const base = reinterpret_cast<const uint32_t*>(first);
  if constexpr (kOffset + 4 <= kSize) {
    return Lanes<uint32_t>(hn::GatherOffset(words, base, offsets.raw));
  } else {
    // At the row's end, the load starts earlier and is shifted down.
    const Lanes<int32_t> inside = lanefuse::min(offsets, row_bytes - 4);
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
