#pragma once

#include <lanefuse/backends/cpu/gemm/panel.h>

#ifdef __AVX512BW__
#define LANEFUSE_DETAIL_MAY_HAVE_PAIRS
#endif

// What one instruction adds to a lane's chain: a product of floats, or two of bf16. A Word holds a lane's
// factors. In a vector or in memory it passes for a float.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

template <bool kAlwaysFuses = false>
struct SingleTerms {
  using Word = float;
  using Element = float;
  static constexpr int kPerWord = 1;

  /// The first `count` elements, or a whole vector, and then zeros.
  template <class T>
  static LF_FN Lanes<float> load(const T* from, int count) {
    return widened_lanes(from, count);
  }

  static LF_FN Lanes<float> word_of(Lanes<float> only) { return only; }

  /// SSE4 has no fused multiply-add, and its stand-in is slow.
  static LF_FN Lanes<float> extended(Lanes<float> a, Lanes<float> b, Lanes<float> chain) {
    return kAlwaysFuses ? lanefuse::fma(a, b, chain) : Lanes<float>(hn::MulAdd(a.raw, b.raw, chain.raw));
  }
};

template <class Terms, class T>
LF_FN void store_step(float* to, const T* from) {
  for (int i = 0; i < kStep; i += kLanes * Terms::kPerWord)
    Terms::load(from + i, kStep).store(to + i / Terms::kPerWord);
}

#ifdef LANEFUSE_DETAIL_MAY_HAVE_PAIRS

/// AVX512-BF16, which takes subnormal factors and sums as zero. As assembly it needs no compiler flag.
struct PairedTerms {
  using Word = uint32_t;
  using Element = bf16;
  static constexpr int kPerWord = 2;

  /// Intel's cores multiply pairs no quicker than floats.
  static bool are_quicker() { return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd"); }

  static LF_FN Lanes<float> load(const bf16* from, int count) {
    const hn::Repartition<uint16_t, FloatTag> halves;
    const auto* const bits = reinterpret_cast<const uint16_t*>(from);
    return Lanes<float>(
        hn::BitCast(FloatTag{}, count >= kStep ? hn::LoadU(halves, bits) : hn::LoadN(halves, bits, count)));
  }

  /// Of widened bf16.
  static LF_FN Lanes<float> word_of(Lanes<float> first, Lanes<float> second) {
    return lanefuse::bit_cast<float>(lanefuse::bit_cast<uint32_t>(first) >> 16 |
                                     lanefuse::bit_cast<uint32_t>(second));
  }

  static LF_FN Lanes<float> extended(Lanes<float> a, Lanes<float> b, Lanes<float> chain) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(chain.raw.raw) : "v"(a.raw.raw), "v"(b.raw.raw));
    return chain;
  }

  /// Two vectors of floats as one of bf16, in their order.
  static LF_FN Lanes<float> rounded(Lanes<float> low, Lanes<float> high) {
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(low.raw.raw) : "v"(low.raw.raw), "v"(high.raw.raw));
    return low;
  }

  /// The entries of a table of 16 for a step's codes of 4 bits.
  static LF_FN Lanes<float> looked_up(const uint8_t* codes, Lanes<float> table) {
    const hn::Repartition<uint16_t, FloatTag> halves;
    const hn::Repartition<uint8_t, FloatTag> bytes;
    const auto places = hn::Iota(halves, 0);
    const auto twice = hn::TableLookupBytes(hn::LoadDup128(bytes, codes), hn::ShiftRight<1>(places));
    const auto indices = hn::Shr(twice, hn::ShiftLeft<2>(hn::And(places, hn::Set(halves, 1))));
    // An index has five bits, so both halves of the vector hold the table.
    const auto entries = hn::BitCast(halves, rounded(table, table).raw);
    return Lanes<float>(
        hn::BitCast(FloatTag{}, hn::TableLookupLanes(entries, hn::IndicesFromVec(halves, indices))));
  }
};

#endif

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
