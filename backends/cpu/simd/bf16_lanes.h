#pragma once

#include <lanefuse/backends/cpu/simd/lanes.h>

// Bf16Format's conversions in fewer instructions, which are most of a norm's. A bf16 is the upper half of a
// float, so one shuffle does the work of a shift and a change of width. x86's own instruction for rounding
// flushes subnormals.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3

/// Permutes 16-bit lanes. Where bytes can be permuted, Intel does that in half the time.
template <class Source>
LF_FN auto permuted_halves(hn::Vec<Tag<uint32_t>> words, Source /*source_of_lane*/) {
  using Unit = std::conditional_t<HWY_TARGET <= HWY_AVX3_DL, uint8_t, uint16_t>;
  constexpr int kUnits = 2 / sizeof(Unit);
  const hn::Repartition<Unit, FloatTag> units;
  alignas(64) static constexpr auto kSources = [] {
    std::array<Unit, size_t{2} * kLanes * kUnits> sources{};
    for (int i = 0; i < std::ssize(sources); ++i) sources[i] = Source{}(i / kUnits) * kUnits + i % kUnits;
    return sources;
  }();
  return hn::BitCast(
      hn::Twice<Tag<bf16>>{},
      hn::TableLookupLanes(hn::BitCast(units, words), hn::SetTableIndices(units, kSources.data())));
}

LF_FN Lanes<float> lanewise_widen(Lanes<bf16> x) {
  const auto padded = hn::BitCast(Tag<uint32_t>{}, hn::ZeroExtendVector(hn::Twice<Tag<bf16>>{}, x.raw));
  return Lanes<float>(hn::BitCast(
      FloatTag{}, permuted_halves(padded, [](int lane) { return lane % 2 == 0 ? kLanes : lane / 2; })));
}

LF_FN Lanes<bf16> lanewise_round(std::type_identity<bf16> /*to*/, Lanes<float> x) {
  const Tag<uint32_t> words;
  const auto bits = hn::BitCast(words, x.raw);
  const auto is_odd = hn::TestBit(bits, hn::Set(words, 0x10000));
  const auto half = hn::IfThenElse(is_odd, hn::Set(words, 0x8000), hn::Set(words, 0x7fff));
  const auto is_number = hn::RebindMask(words, hn::Eq(x.raw, x.raw));
  const auto rounded = hn::MaskedAddOr(hn::Set(words, 0x7fc00000), is_number, bits, half);
  return Lanes<bf16>(hn::LowerHalf(permuted_halves(rounded, [](int lane) { return lane % kLanes * 2 + 1; })));
}

#elif HWY_TARGET == HWY_AVX2

LF_FN Lanes<float> lanewise_widen(Lanes<bf16> x) {
  const __m256i both = _mm256_broadcastsi128_si256(x.raw.raw);  // Free, as part of a load.
  const __m256i sources = _mm256_setr_epi32(0x01008080, 0x03028080, 0x05048080, 0x07068080, 0x09088080,
                                            0x0b0a8080, 0x0d0c8080, 0x0f0e8080);
  return Lanes<float>(hn::Vec<FloatTag>{_mm256_castsi256_ps(_mm256_shuffle_epi8(both, sources))});
}

LF_FN Lanes<bf16> lanewise_round(std::type_identity<bf16> /*to*/, Lanes<float> x) {
  const Tag<uint32_t> words;
  const auto bits = hn::BitCast(words, x.raw);
  const auto half = hn::Add(hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1)), hn::Set(words, 0x7fff));
  const auto ones_if_nan = hn::VecFromMask(words, hn::RebindMask(words, hn::IsNaN(x.raw)));
  const auto rounded = hn::Or(hn::Add(bits, half), ones_if_nan);
  const __m256i uppers = _mm256_shuffle_epi8(rounded.raw, _mm256_set1_epi64x(0x0f0e0b0a07060302));
  return Lanes<bf16>(hn::Vec<Tag<bf16>>{_mm256_castsi256_si128(_mm256_permute4x64_epi64(uppers, 0xcc))});
}

#endif

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
