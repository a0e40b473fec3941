#pragma once

#include <lanefuse/core/execution_model/gemm/code_shapes.h>
#include <lanefuse/core/execution_model/gemm/codes.h>
#include <lanefuse/core/execution_model/operations/chain.h>

namespace lanefuse {

/// Reads quantised weights of shape [n, k] or [L, n, k] as floats. It is also what a GEMM takes in place of a
/// view of them. quantized_read() makes one.
template <class Format>
class QuantizedRead final {
 public:
  /// For the library's own use. A block's sides are powers of two.
  QuantizedRead(const Format& format, const ConstAnyView& codes, const ConstAnyView& scales,
                const ConstAnyView& zeros, Extent block)
      : parts_{codes, scales, zeros},
        shape_(checked_shape(code_bits_of(format), block)),
        coded_{{in_bytes<uint8_t>(codes), in_bytes<std::byte>(scales), in_bytes<uint8_t>(zeros),
                scales.dtype(), code_bits_of(format), std::countr_zero(static_cast<uint64_t>(block.width)),
                std::countr_zero(static_cast<uint64_t>(block.height))},
               format} {}

  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] LF_FN Extent extent() const {
    const int rank = shape_.rank();
    return {shape_[rank - 1], shape_[rank - 2], rank == 3 ? shape_[0] : 1};
  }

  [[nodiscard]] LF_FN float exec(Position at) const {
    float weight = 0;
    coded_.format.dispatch([&](const auto& format) {
      const int bits = format.kCodeBits;
      const int32_t code = *coded_.first_byte(at) >> (at.x * bits % 8) & ((1 << bits) - 1);
      weight = format.weight(format.level(code), static_cast<float>(coded_.zero_of(format, at)),
                             coded_.scale_of(format, at));
    });
    return weight;
  }

  void for_each_part(const auto& visit) const {
    for (const ConstAnyView& part : parts_) {
      if (part.is_given()) visit(part);
    }
  }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  [[nodiscard]] const ConstAnyView& codes() const { return parts_[0]; }
  [[nodiscard]] const detail::Coded<Format>& coded() const { return coded_; }

 private:
  static int code_bits_of(const Format& format) {
    int bits = 0;
    format.dispatch([&](const auto& own) { bits = own.kCodeBits; });
    return bits;
  }

  template <class Byte>
  static detail::Strided<Byte> in_bytes(const ConstAnyView& view) {
    const detail::Pitches pitches = detail::layout_of(view).pitches();
    const auto size = static_cast<int64_t>(size_of(view.dtype()));
    return {static_cast<const Byte*>(view.data()), {pitches.x * size, pitches.y * size, pitches.z * size}};
  }

  [[nodiscard]] Dims checked_shape(int code_bits, Extent block) const {
    const char* const op = "quantized_read";
    const auto& [codes, scales, zeros] = parts_;
    const Dims shape = detail::checked_shape_of_codes(op, codes, code_bits);
    const int last = shape.rank() - 1;
    Dims blocks = detail::shape_of_blocks(shape, block);
    if (shape[last] == 0) blocks[last] = scales.extent().width;
    detail::check_view(op, "scales", scales, blocks,
                       {DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::u8});
    if (zeros.is_given()) detail::check_view(op, "zeros", zeros, blocks, {DType::u8});
    return shape;
  }

  std::array<ConstAnyView, 3> parts_;
  Dims shape_;
  detail::Coded<Format> coded_;
};

/// A weight is (levels(code) − zero point) · scaling(stored scale). The codes lie in integers of any size,
/// lowest bits first, and each block of kColumns by kRows weights has a scale. Both Operations take one
/// value: `levels` an int32, and `scaling` a float. Only levels that have a kZero take zero points.
template <int kColumns, int kRows = 1, class Levels, class Scaling = Cast<float>>
auto quantized_read(const ConstAnyView& codes, const Levels& levels, const ConstAnyView& scales,
                    const Scaling& scaling = {}, const ConstAnyView& zeros = {}) {
  static_assert(
      kColumns >= 16 && std::has_single_bit(unsigned{kColumns}) && std::has_single_bit(unsigned{kRows}),
      "lanefuse: the sides of a block of weights are powers of two, and it has 16 columns or more");
  using Format = detail::Format<std::min(kColumns, detail::kFp8Block), Levels, Scaling>;
  if (zeros.is_given() && !Format::kHasZeros)
    detail::refuse("quantized_read", "zeros is given, but these levels have no kZero");
  if (std::same_as<Scaling, E8m0>) detail::check_dtype("quantized_read", "scales", scales, {DType::u8});
  return QuantizedRead<Format>({levels, scaling}, codes, scales, zeros, {kColumns, kRows});
}

}  // namespace lanefuse
