#include <lanefuse/core/execution_model/gemm/code_shapes.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse {
namespace {

using detail::refuse;

constexpr const char* kOp = "QuantizedWeight";

struct Packing {
  DType dtype;
  int code_bits;
};

Packing packing_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::kFp8Block:
    case WeightFormat::kFp8Row:
      return {DType::e4m3, 8};
    case WeightFormat::kInt4:
      return {DType::i32, 4};
    case WeightFormat::kMxfp4:
      return {DType::u8, 4};
  }
  refuse(kOp, "format must be one of its enum's values, but is ", static_cast<int>(format));
}

Dims checked_shape(WeightFormat format, const ConstAnyView& codes) {
  const Packing packing = packing_of(format);
  detail::check_dtype(kOp, "codes", codes, {packing.dtype});
  return detail::checked_shape_of_codes(kOp, codes, packing.code_bits);
}

Extent checked_block(WeightFormat format, int64_t depth, const ConstAnyView& scales) {
  if (format == WeightFormat::kFp8Block) return {128, 128};
  if (format == WeightFormat::kFp8Row) return {int64_t{1} << 30, 1};
  if (depth % 32 != 0) refuse(kOp, "a row must have a multiple of 32 codes, but has ", depth);
  if (format == WeightFormat::kMxfp4) return {32, 1};
  for (const int64_t group : {32, 64, 128}) {
    if (depth % group == 0 && scales.extent().width == depth / group) return {group, 1};
  }
  refuse(kOp, "scales must cut a row's ", depth, " codes into groups of 32, 64 or 128, but has shape ",
         scales.shape());
}

}  // namespace

QuantizedWeight::QuantizedWeight(WeightFormat format, const ConstAnyView& codes, const ConstAnyView& scales,
                                 const ConstAnyView& zeros)
    : format_(format),
      codes_(codes),
      scales_(scales),
      zeros_(zeros),
      shape_(checked_shape(format, codes)),
      block_(checked_block(format, shape_.end()[-1], scales)) {
  Dims blocks = detail::shape_of_blocks(shape_, block_);
  if (format == WeightFormat::kFp8Row) blocks[blocks.rank() - 1] = 1;  // Also for a row without weights.
  if (format == WeightFormat::kMxfp4) {
    detail::check_view(kOp, "scales", scales, blocks, {DType::u8});
  } else {
    detail::check_view(kOp, "scales", scales, blocks, {DType::f32, DType::f16, DType::bf16});
  }
  if (!zeros.is_given()) return;
  if (format != WeightFormat::kInt4) refuse(kOp, "zeros is given, but only int4 has zero points");
  detail::check_view(kOp, "zeros", zeros, blocks, {DType::u8});
}

}  // namespace lanefuse
