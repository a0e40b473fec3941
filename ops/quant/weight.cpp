#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse {
namespace {

using detail::ceil_div;
using detail::refuse;

constexpr const char* kOp = "QuantizedWeight";

struct Packing {
  DType dtype;
  int64_t codes;  // In an element.
};

Packing packing_of(WeightFormat format) {
  switch (format) {
    case WeightFormat::kFp8Block:
    case WeightFormat::kFp8Row:
      return {DType::e4m3, 1};
    case WeightFormat::kInt4:
      return {DType::i32, 8};
    case WeightFormat::kMxfp4:
      return {DType::u8, 2};
  }
  refuse(kOp, "format must be one of its enum's values, but is ", static_cast<int>(format));
}

Dims checked_shape(WeightFormat format, const ConstAnyView& codes) {
  const Packing packing = packing_of(format);
  detail::check_dtype(kOp, "codes", codes, {packing.dtype});
  Dims shape = codes.shape();
  const int last = shape.rank() - 1;
  if (last != 1 && last != 2) refuse(kOp, "codes must have 2 or 3 dimensions, but has shape ", shape);
  if (codes.strides()[last] != 1 && shape[last] > 1 && codes.extent().elements() > 0)
    refuse(kOp, "the last dimension of codes must have stride 1, but it has strides ", codes.strides());
  shape[last] *= packing.codes;
  return shape;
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
  const int last = shape_.rank() - 1;
  Dims blocks = shape_;
  blocks[last] = format == WeightFormat::kFp8Row ? 1 : ceil_div(shape_[last], block_.width);
  blocks[last - 1] = ceil_div(shape_[last - 1], block_.height);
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
