#pragma once

#include <lanefuse/core/math/functions.h>

namespace lanefuse {

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw. It turns an int32 index into four random words. The key
/// is the seed, and the counter's words are the offset's two, the index and `stream`.
struct Philox {
  int64_t seed;
  int64_t offset = 0;
  uint32_t stream = 0;

  template <detail::NoPixel V>
  [[nodiscard]] LF_FN auto exec(V index) const {
    using Word = decltype(lanefuse::cast<uint32_t>(index));
    Pixel<Word, 4> counter{static_cast<uint32_t>(offset), static_cast<uint32_t>(offset >> 32),
                           lanefuse::cast<uint32_t>(index), stream};
    for (uint32_t round = 0; round < 10; ++round) {
      const uint32_t low_key = static_cast<uint32_t>(seed) + round * 0x9e3779b9U;
      const uint32_t high_key = static_cast<uint32_t>(seed >> 32) + round * 0xbb67ae85U;
      counter = {
          detail::high_product(counter[2], 0xcd9e8d57U) ^ counter[1] ^ low_key, counter[2] * 0xcd9e8d57U,
          detail::high_product(counter[0], 0xd2511f53U) ^ counter[3] ^ high_key, counter[0] * 0xd2511f53U};
    }
    return counter;
  }
};

/// A multiple of 2^-24 from 0 up to but not including 1, from the first of Philox's words.
struct RandomUniform {
  int64_t seed;
  int64_t offset = 0;

  template <detail::NoPixel V>
  [[nodiscard]] LF_FN auto exec(V index) const {
    return lanefuse::cast<float>(lanefuse::cast<int32_t>(Philox{seed, offset}.exec(index)[0] >> 8)) *
           0x1p-24F;
  }
};

}  // namespace lanefuse
