#pragma once

#include <lanefuse/core/execution_model/gemm/factors.h>
#include <lanefuse/core/math/levels.h>

// Quantised weights as the backends see them.

namespace lanefuse::detail {

/// How a code, a zero point and a stored scale make a weight. Each run of kRun weights has one scale.
template <int kRunLength, class LevelsOp, class ScalingOp>
struct Format {
  using Levels = LevelsOp;
  using Scaling = ScalingOp;
  static constexpr int kRun = kRunLength;
  static constexpr int kCodeBits = Levels::kCodeBits;
  static constexpr bool kHasZeros = requires { Levels::kZero; };
  /// Whether a stored scale of greater size is known to stand for a greater one.
  static constexpr bool kKeepsOrder = OneOf<Scaling, Cast<float>, E8m0>;
  static_assert(kCodeBits == 4 || kCodeBits == 8, "lanefuse: a quantised weight has a code of 4 or 8 bits");

  Levels levels{};
  Scaling scaling{};

  /// A format that is chosen at run time has only this, kKeepsOrder and the least kRun of its choices.
  LF_FN void dispatch(const auto& visit) const { visit(*this); }

  static LF_FN int32_t usual_zero() {
    if constexpr (kHasZeros) return Levels::kZero;
    return 0;
  }

  [[nodiscard]] LF_FN auto level(auto code) const {
    return lanefuse::cast<float>(lanefuse::apply(levels, code));
  }

  /// A zero point that is no code is wrong data.
  [[nodiscard]] LF_FN auto scale(auto stored, [[maybe_unused]] auto zero) const {
    const auto found = lanefuse::cast<float>(lanefuse::apply(scaling, stored));
    if constexpr (kHasZeros) {
      return lanefuse::select(zero < static_cast<Lane<decltype(zero)>>(1 << kCodeBits), found, +kNan);
    } else {
      return found;
    }
  }

  static LF_FN auto weight(auto level, [[maybe_unused]] auto zero, auto scale) {
    if constexpr (kHasZeros) {
      return (level - zero) * scale;
    } else {
      return level * scale;
    }
  }
};

/// Where the codes lie, lowest bits first, and the scales and zero points of their blocks.
struct Codes {
  Strided<uint8_t> bytes;
  Strided<std::byte> scales;
  Strided<uint8_t> zeros;  // Without data, there are none.
  DType scale_type;
  int code_bits;
  int column_bits;  // log2 of a block's width,
  int row_bits;     // and of its height.

  [[nodiscard]] LF_FN const uint8_t* first_byte(Position at) const {
    return bytes.row(at.y, at.z) + at.x * code_bits / 8;
  }
  [[nodiscard]] LF_FN int blocks_in(int depth) const {
    return depth > 0 ? ((depth - 1) >> column_bits) + 1 : 0;
  }
  [[nodiscard]] LF_FN const std::byte* scale_at(Position at) const { return in_block(scales, at); }
  [[nodiscard]] LF_FN const uint8_t* zero_at(Position at) const { return in_block(zeros, at); }

  // A scale is loaded and widened in two steps, so that a GPU can work between them.

  static LF_FN uint32_t bits_at(const std::byte* scale, DType type) {
    if (type == DType::f32) return std::bit_cast<uint32_t>(*reinterpret_cast<const float*>(scale));
    if (type == DType::u8 || type == DType::e4m3) return *reinterpret_cast<const uint8_t*>(scale);
    return *reinterpret_cast<const uint16_t*>(scale);
  }

  static LF_FN float widened(uint32_t bits, DType type) {
    if (type == DType::f32) return std::bit_cast<float>(bits);
    if (type == DType::bf16) return Bf16Format::decode(bits);
    if (type == DType::f16) return Fp16Format::decode(bits);
    return type == DType::e4m3 ? E4m3Format::decode(bits)
                               : std::bit_cast<float>(bits | 0x4b000000U) - 0x1p23F;
  }

  template <class Format>
  [[nodiscard]] LF_FN int32_t zero_of(const Format& format, Position at) const {
    return Format::kHasZeros && zeros.data != nullptr ? *zero_at(at) : format.usual_zero();
  }

  [[nodiscard]] LF_FN float scale_of(const auto& format, Position at) const {
    return format.scale(widened(bits_at(scale_at(at), scale_type), scale_type), zero_of(format, at));
  }

 private:
  template <class T>
  [[nodiscard]] LF_FN const T* in_block(const Strided<T>& table, Position at) const {
    return table.row(at.y >> row_bits, at.z) + (at.x >> column_bits) * table.pitches.x;
  }
};

template <class AnyFormat>
struct Coded : Codes {
  AnyFormat format;
};

/// Its base has no weights.
template <class T, class AnyFormat>
struct CodedFactors : Factors<T> {
  Coded<AnyFormat> coded;
  Strided<float> row_scales;  // For rows of e4m3: one for each kFp8Block columns.
};

template <class Operands>
concept HasCodes = requires(Operands operands) { operands.coded; };

/// Products of e4m3 are added up for this many columns. One fused multiply-add then takes that sum, times the
/// product of its two scales, into the total.
inline constexpr int kFp8Block = 128;

using Fp8Format = Format<kFp8Block, E4m3, Cast<float>>;

}  // namespace lanefuse::detail
