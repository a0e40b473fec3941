#pragma once

#include <bit>

#include <lanefuse/backends/cuda/simd/global_access.h>
#include <lanefuse/core/execution_model/reduce/tree_order.h>
#include <lanefuse/core/math/associative.h>
#include <lanefuse/core/math/cast.h>

namespace lanefuse::detail::cuda {

/// One thread's neighbouring elements. Those narrower than a register share one.
template <class T, int kCount>
struct Registers {
  static constexpr bool kShared = (NarrowFloat<T> || SmallInteger<T>) && kCount * sizeof(T) % 4 == 0;
  static constexpr int kPerRegister = kShared ? static_cast<int>(4 / sizeof(T)) : 1;
  using Bits = std::conditional_t<sizeof(T) == 1, uint8_t, uint16_t>;

  std::conditional_t<kShared, uint32_t, T> words[kCount / kPerRegister];

  LF_DEVICE T operator[](int lane) const {
    if constexpr (kShared) {
      return std::bit_cast<T>(static_cast<Bits>(words[lane / kPerRegister] >> shift(lane)));
    } else {
      return words[lane];
    }
  }

  template <class ValueAt>
  static LF_DEVICE Registers generate(const ValueAt& value_at) {
    Registers pack{};
#pragma unroll
    for (int lane = 0; lane < kCount; ++lane) {
      const T value = value_at(lane);
      if constexpr (kShared) {
        pack.words[lane / kPerRegister] |= uint32_t{std::bit_cast<Bits>(value)} << shift(lane);
      } else {
        pack.words[lane] = value;
      }
    }
    return pack;
  }

 private:
  static LF_DEVICE int shift(int lane) { return lane % kPerRegister * (32 / kPerRegister); }
};

template <class T, int N, int kCount>
struct Registers<Pixel<T, N>, kCount> {
  Registers<T, N * kCount> channels;

  LF_DEVICE Pixel<T, N> operator[](int lane) const {
    return generate_pixel<N>([&](int channel) { return channels[lane * N + channel]; });
  }

  template <class ValueAt>
  static LF_DEVICE Registers generate(const ValueAt& value_at) {
    Pixel<T, N> pixel;
    return {decltype(channels)::generate([&](int index) {
      if (index % N == 0) pixel = value_at(index / N);
      return pixel[index % N];
    })};
  }
};

template <HalfFloat T>
LF_DEVICE uint32_t round_pair(float low, float high) {
  uint32_t pair = 0;
  if constexpr (std::same_as<T, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <HalfFloat T>
LF_DEVICE float widen_from_pair(uint32_t pair, bool high) {
  if constexpr (std::same_as<T, bf16>) {
    return __uint_as_float(high ? pair & 0xffff0000U : pair << 16);
  } else {
    float value = 0;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<uint16_t>(high ? pair >> 16 : pair)));
    return value;
  }
}

/// Halves are compared in pairs, and only the last two are widened.
template <class Op, HalfFloat T, int kCount>
LF_DEVICE float extreme_of(EitherZero<Op> op, const Registers<T, kCount>& pack) {
  constexpr bool kIsMax = std::same_as<Op, Max<float>>;
  uint32_t pair = pack.words[0];
#pragma unroll
  for (int i = 1; i < kCount / 2; ++i) {
    if constexpr (std::same_as<T, bf16>) {
      if (kIsMax) asm("max.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(pack.words[i]));
      if (!kIsMax) asm("min.NaN.bf16x2 %0, %0, %1;" : "+r"(pair) : "r"(pack.words[i]));
    } else {
      if (kIsMax) asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(pack.words[i]));
      if (!kIsMax) asm("min.NaN.f16x2 %0, %0, %1;" : "+r"(pair) : "r"(pack.words[i]));
    }
  }
  return op.exec(widen_from_pair<T>(pair, false), widen_from_pair<T>(pair, true));
}

/// Two codes as the two fp16 that hold them exactly.
LF_DEVICE uint32_t widen_e4m3_pair(uint16_t codes) {
#if __CUDA_ARCH__ >= 890
  uint32_t pair = 0;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(codes));
  return pair;
#else
  return round_pair<fp16>(E4m3Format::decode(codes & 0xffU), E4m3Format::decode(uint32_t{codes} >> 8));
#endif
}

LF_DEVICE uint32_t round_to_e4m3_pair(float low, float high) {
#if __CUDA_ARCH__ >= 890
  uint16_t codes = 0;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(codes) : "f"(high), "f"(low));
  return codes;
#else
  return E4m3Format::encode(low) | E4m3Format::encode(high) << 8;
#endif
}

/// A WideSimd, as core's concepts.h describes it. kWidestWritten is the size of the largest element
/// that the kernel stores in packs.
template <int kLanes, size_t kWidestWritten = 0>
struct Simd {
  static constexpr int kWidth = kLanes;
  static constexpr size_t kLargestStore = kWidth * kWidestWritten;
  template <class T>
  using Pack = Registers<T, kWidth>;
  template <class T, size_t kCount>
  using Packs = std::array<Pack<T>, kCount>;

  static LF_FN bool is_aligned(const void* address) {
    return kWidth == 1 || reinterpret_cast<uintptr_t>(address) % kChunkBytes == 0;
  }

  template <class T>
  static LF_DEVICE Pack<T> load(const T* from, bool exists) {
    if constexpr (kWidth == 1) {
      return {exists ? *from : T{}};
    } else {
      Chunks<T> chunks;
#pragma unroll
      for (size_t i = 0; i < chunks.size(); ++i)
        chunks[i] = load_128(reinterpret_cast<const uint4*>(from) + i, exists);
      return std::bit_cast<Pack<T>>(chunks);
    }
  }

  template <class T>
  static LF_DEVICE void store(T* to, const Pack<T>& pack) {
    if constexpr (kWidth == 1) {
      *to = pack[0];
    } else {
      store_chunks<kLargestStore / kChunkBytes>(reinterpret_cast<uint4*>(to), std::bit_cast<Chunks<T>>(pack));
    }
  }

  template <class T>
  static LF_DEVICE Pack<T> load_misaligned(const T* from, bool exists = true) {
    const auto skipped =
        static_cast<unsigned>(reinterpret_cast<uintptr_t>(from) &
                              (kChunkBytes - (alignof(T) < kChunkBytes ? alignof(T) : kChunkBytes)));
    const auto* const first =
        reinterpret_cast<const uint4*>(reinterpret_cast<const std::byte*>(from) - skipped);
    Chunks<T> chunks;
    uint4 earlier = load_128(first, exists);
#pragma unroll
    for (size_t i = 0; i < chunks.size(); ++i) {
      const uint4 later = load_128(first + i + 1, exists && (i + 1 < chunks.size() || skipped != 0));
      chunks[i] = spliced(earlier, later, skipped);
      earlier = later;
    }
    return std::bit_cast<Pack<T>>(chunks);
  }

  /// Hides a column from nvcc, which would else count its pack's just once, and hold a register for each.
  static LF_DEVICE int afresh(int column) {
    asm volatile("" : "+r"(column));
    return column;
  }

  static LF_DEVICE bool can_load_staged(int column) { return column % 4 == 0; }
  template <class T>
  static LF_DEVICE Pack<T> load_staged(const T* from) {
    return std::bit_cast<Pack<T>>(*reinterpret_cast<const Chunks<T>*>(from));
  }
  template <class T>
  static LF_DEVICE void store_staged(T* to, const Pack<T>& pack) {
    *reinterpret_cast<Chunks<T>*>(to) = std::bit_cast<Chunks<T>>(pack);
  }

  template <class T>
  static LF_DEVICE Pack<T> swapped_pairs(const Pack<T>& pack) {
    return generate<T>([&](int lane) { return pack[lane ^ 1]; });
  }

  template <class T>
  static LF_DEVICE Pack<T> broadcast(const T& value) {
    return Pack<T>::generate([&](int /*lane*/) { return value; });
  }

  template <class T, class ValueAt>
  static LF_DEVICE Pack<T> generate(const ValueAt& value_at) {
    return Pack<T>::generate(value_at);
  }

  template <class T, class Visit>
  static LF_DEVICE void for_each_lane(const Pack<T>& pack, const Visit& visit) {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) visit(lane, pack[lane]);
  }

  template <class To, class From>
  static LF_DEVICE Pack<To> convert(const Pack<From>& pack) {
    if constexpr (std::same_as<To, From>) {
      return pack;
    } else if constexpr (AnyPixel<To>) {
      return {Simd<kWidth * kChannelsOf<To>>::template convert<ChannelOf<To>>(pack.channels)};
    } else if constexpr (std::same_as<From, e4m3> && kWidth % 4 == 0) {
      Pack<fp16> halves;
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i)
        halves.words[i] = widen_e4m3_pair(static_cast<uint16_t>(pack.words[i / 2] >> (i % 2 * 16)));
      return convert<To>(halves);
    } else if constexpr (HalfFloat<From> && kWidth % 2 == 0) {
      return convert<To>(generate<float>(
          [&](int lane) { return widen_from_pair<From>(pack.words[lane / 2], lane % 2 != 0); }));
    } else if constexpr (HalfFloat<To> && kWidth % 2 == 0) {
      const Pack<float> floats = convert<float>(pack);
      Pack<To> halves;
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i) halves.words[i] = round_pair<To>(floats[2 * i], floats[2 * i + 1]);
      return halves;
    } else if constexpr (std::same_as<To, e4m3> && kWidth % 4 == 0) {
      const Pack<float> floats = convert<float>(pack);
      Pack<To> codes{};
#pragma unroll
      for (int i = 0; i < kWidth / 2; ++i)
        codes.words[i / 2] |= round_to_e4m3_pair(floats[2 * i], floats[2 * i + 1]) << (i % 2 * 16);
      return codes;
    } else {
      return map(Cast<To>{}, pack);
    }
  }

  template <class Op, class... T>
  static LF_DEVICE Pack<ResultOf<Op, T...>> map(const Op& op, const Pack<T>&... packs) {
    return generate<ResultOf<Op, T...>>([&](int lane) { return lanefuse::apply(op, packs[lane]...); });
  }

  /// It shifts in steps, since registers can't be indexed.
  template <class T>
  static LF_DEVICE Pack<T> mirrored(const Pack<T>& pack, int count) {
    Pack<T> result = generate<T>([&](int lane) { return pack[kWidth - 1 - lane]; });
#pragma unroll
    for (int step = 1; step < kWidth; step *= 2) {
      if (((kWidth - count) & step) != 0)
        result = generate<T>([&](int lane) { return result[(lane + step) % kWidth]; });
    }
    return result;
  }

  template <class Op, class T>
  static LF_DEVICE Pack<T> scanned(const Op& op, const T& first, const Pack<T>& pack, bool exclusive) {
    std::array<T, kWidth> prefixes;
    prefixes_of<kWidth>(
        op, first, [&](int lane) { return pack[lane]; },
        [&](int lane, const T& prefix) { prefixes[lane] = prefix; });
    const Pack<T> before = generate<T>([&](int lane) { return prefixes[lane]; });
    return exclusive ? before : map(op, before, pack);
  }

 private:
  template <class T>
  using Chunks = std::array<uint4, sizeof(Pack<T>) / kChunkBytes>;
};

/// The same primitives, with whole packs at any address.
template <class Aligned>
struct Unaligned : Aligned {
  template <class T>
  using Pack = typename Aligned::template Pack<T>;

  static LF_FN bool is_aligned(const void* /*address*/) { return true; }

  template <class T>
  static LF_DEVICE Pack<T> load(const T* from, bool exists) {
    if (!exists || Aligned::is_aligned(from)) return Aligned::load(from, exists);
    return Pack<T>::generate([&](int lane) { return from[lane]; });
  }

  template <class T>
  static LF_DEVICE void store(T* to, const Pack<T>& pack) {
    if (Aligned::is_aligned(to)) return Aligned::store(to, pack);
    const auto store_if = [&](const auto& wanted) {
      Aligned::for_each_lane(pack, [&](int lane, const T& value) {
        if (wanted(lane * sizeof(T))) to[lane] = value;
      });
    };
    if constexpr (sizeof(pack) == kChunkBytes && sizeof(T) == alignof(T)) {
      store_misaligned(to, std::bit_cast<uint4>(pack), store_if);
    } else {
      store_if([](size_t /*offset*/) { return true; });
    }
  }
};

/// For lowered operands at any address. A load takes the aligned chunks that its pack lies in, with no
/// branch, so the tile keeps it away from the ends of a row.
template <class Aligned>
struct Realigned : Aligned {
  static constexpr bool kOverreads = true;

  template <class T>
  static LF_DEVICE auto load(const T* from, bool exists) {
    return Aligned::load_misaligned(from, exists);
  }

  template <class T>
  static LF_DEVICE void store(T* to, const typename Aligned::template Pack<T>& pack) {
    Unaligned<Aligned>::store(to, pack);
  }
};

}  // namespace lanefuse::detail::cuda
