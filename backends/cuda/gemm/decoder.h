#pragma once

#include <lanefuse/backends/cuda/gemm/cutlass.h>
#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/backends/cuda/simd/simd.h>
#include <lanefuse/core/execution_model/gemm/codes.h>

// From two neighbouring codes to their weights, as the tensor cores take them. Each way gives the bits of
// Format::weight(), rounded to the rows' dtype.

namespace lanefuse::detail::cuda {

template <HalfFloat T>
LF_DEVICE uint32_t multiply_add_pairs(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t pair = 0;
  if constexpr (std::same_as<T, bf16>) {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(pair) : "r"(a), "r"(b), "r"(c));
  }
  return pair;
}

/// One half of a word, twice. It becomes a modifier of the instruction that uses it.
template <bool kHigh>
LF_DEVICE uint32_t doubled(uint32_t word) {
  uint32_t low = 0;
  uint32_t high = 0;
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; mov.b32 %0, {l, l}; mov.b32 %1, {h, h}; }"
      : "=r"(low), "=r"(high)
      : "r"(word));
  return kHigh ? high : low;
}

/// Adding these changes nothing, not even the sign of a zero.
inline constexpr uint32_t kMinusZeros = 0x80008000;

/// Whether a format's scales are exact values of T: always, or where they are stored as such.
template <class T, class Format>
inline constexpr bool kHasPowerScales = std::same_as<T, bf16> && std::same_as<typename Format::Scaling, E8m0>;
template <class T, class Format>
inline constexpr bool kMayHaveHalfScales =
    HalfFloat<T> && std::same_as<typename Format::Scaling, Cast<float>>;

/// The levels that a few instructions give as a pair of halves.
template <class Levels>
concept LevelsInPairs = OneOf<Levels, Uint4, E2m1>;

/// With kScalesInPairs the scales are exact halves, and one instruction multiplies by one and rounds. A whole
/// warp makes each call.
template <class T, class Format, bool kScalesInPairs = false>
class Decoder {
  using Levels = typename Format::Levels;
  using Half = std::conditional_t<HalfFloat<T>, T, bf16>;
  static constexpr bool kIsBf16 = std::same_as<Half, bf16>;
  static constexpr bool kHasLevelPairs = LevelsInPairs<Levels>;

 public:
  static constexpr int kRun = Format::kRun;
  static constexpr int kCodeBits = Format::kCodeBits;
  static constexpr bool kHasZeros = Format::kHasZeros;
  static constexpr bool kKeepsOrder = Format::kKeepsOrder;

  static constexpr bool kHasOneWord = kScalesInPairs;

  /// A run's scale and zero point. If both are halves, the first word holds them.
  struct Scale {
    uint32_t factor;
    uint32_t zero;
  };

  LF_DEVICE explicit Decoder(const Format& format) : format_(format) {
    if constexpr (kCodeBits == 4 && !kHasLevelPairs)
      own_level_ = format.level(static_cast<int32_t>(threadIdx.x % 16));
  }

  [[nodiscard]] LF_DEVICE const Format& format() const { return format_; }

  static LF_DEVICE DType scale_type(const Codes& codes) {
    return std::same_as<typename Format::Scaling, E8m0> ? DType::u8
           : kScalesInPairs                             ? kDTypeOf<T>
                                                        : codes.scale_type;
  }

  static LF_DEVICE Scale prepared(float scale, int32_t zero) {
    if constexpr (kLevelDivisor != 1) scale *= kLevelDivisor;
    if constexpr (kScalesInPairs) {
      constexpr auto kBase = static_cast<float>(kIsBf16 ? 128 : 1024);
      const float offset = (-kBase - Codes::widened(zero, DType::u8)) * (1 / kLevelDivisor);
      return {round_pair<Half>(scale, kHasZeros ? offset : 0), 0};
    } else {
      return {__float_as_uint(scale), kHasLevelPairs ? zero * 0x10001U + (kIntegerBase | kMinusZeros)
                                                     : __float_as_uint(static_cast<float>(zero))};
    }
  }

  /// `codes` are two bytes. Those of 4 bits are the lowest of each half of the word instead.
  [[nodiscard]] LF_DEVICE float2 floats(uint32_t codes, Scale scale) const {
    const float factor = __uint_as_float(scale.factor);
    const auto both = [&](const auto& weight) { return float2{weight(false), weight(true)}; };
    if constexpr (kHasLevelPairs) {
      const uint32_t levels = level_pair(codes, scale.zero);
      return both([&](bool high) { return widen_from_pair<Half>(levels, high) * factor; });
    } else if constexpr (std::same_as<Levels, E4m3>) {
      const uint32_t levels = widen_e4m3_pair(static_cast<uint16_t>(codes));
      return both([&](bool high) { return widen_from_pair<fp16>(levels, high) * factor; });
    } else {
      return both([&](bool high) {
        const auto code = static_cast<int32_t>(high ? codes >> (kCodeBits == 4 ? 16 : 8) : codes);
        // The 16 levels of a user's table lie in the warp's lanes.
        const float level =
            kCodeBits == 4 ? __shfl_sync(kAllLanes, own_level_, code, 16) : format_.level(code & 0xff);
        return Format::weight(level, __uint_as_float(scale.zero), factor);
      });
    }
  }

  [[nodiscard]] LF_DEVICE uint32_t halves(uint32_t codes, Scale scale) const {
    if constexpr (kScalesInPairs) {
      return multiply_add_pairs<T>(level_pair(codes, doubled<true>(scale.factor)),
                                   doubled<false>(scale.factor), kMinusZeros);
    } else {
      const float2 weights = floats(codes, scale);
      return round_pair<T>(weights.x, weights.y);
    }
  }

 private:
  /// In f16, pairs of levels are that much smaller and their scales that much greater. A line's factor then
  /// never shrinks a scale of f16, which so stays exact.
  static constexpr float kLevelDivisor = kIsBf16 || !kHasLevelPairs    ? 1
                                         : std::same_as<Levels, Uint4> ? 32
                                                                       : 16;

  /// Twice the least half whose last bit is worth one level.
  static constexpr uint32_t kIntegerBase = kIsBf16 ? 0x43004300 : 0x50005000;

  /// Less the zero point, which is exact.
  static LF_DEVICE uint32_t level_pair(uint32_t codes, [[maybe_unused]] uint32_t offset) {
    if constexpr (std::same_as<Levels, Uint4>) {
      constexpr uint32_t kOnes = kIsBf16 ? 0x3f803f80 : 0x3c003c00;
      uint32_t biased = 0;  // In one instruction, which nvcc doesn't find with two constants.
      asm("lop3.b32 %0, %1, 0x000f000f, %2, 0xea;" : "=r"(biased) : "r"(codes), "r"(+kIntegerBase));
      return multiply_add_pairs<Half>(biased, kOnes, offset);
    } else {
      // A code's bits become the last of the exponent and the first of the fraction, of a tiny half.
      constexpr int kShift = kIsBf16 ? 6 : 9;
      constexpr uint32_t kEnlarging = kIsBf16 ? 0x7e807e80 : 0x64006400;
      const uint32_t tiny = (codes << kShift & 0x00070007U << kShift) | (codes << 12 & kMinusZeros);
      return multiply_add_pairs<Half>(tiny, kEnlarging, kMinusZeros);
    }
  }

  const Format& format_;
  float own_level_ = 0;
};

/// Calls `visit(decoder)` with the quickest that these weights allow.
template <class T, class AnyFormat>
LF_DEVICE void with_decoder(const Coded<AnyFormat>& coded, const auto& visit) {
  coded.format.dispatch([&]<class Format>(const Format& format) {
    constexpr bool kInPairs = LevelsInPairs<typename Format::Levels>;
    if constexpr (kInPairs && kMayHaveHalfScales<T, Format>) {
      if (coded.scale_type == kDTypeOf<T>) return visit(Decoder<T, Format, true>(format));
    }
    visit(Decoder<T, Format, (kInPairs && kHasPowerScales<T, Format>)>(format));
  });
}

}  // namespace lanefuse::detail::cuda
