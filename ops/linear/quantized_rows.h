#pragma once

#include <lanefuse/core/data/scratch_parts.h>
#include <lanefuse/core/execution_model/gemm/execute_gemm.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/quant/formats.h>
#include <lanefuse/ops/quant/quantize_fp8.h>

// What quantize_input does to a product's rows.

namespace lanefuse::detail {

struct QuantizedRows {
  AnyView codes;
  AnyView scales;
  AnyView widened;  ///< What they stand for, in the rows' own dtype, for where there is no fp8 unit.

  QuantizedRows(ScratchParts& parts, DType dtype, int64_t rows, int64_t depth)
      : codes(parts.take(DType::e4m3, {rows, depth})),
        scales(parts.take(DType::f32, {rows, ceil_div(depth, kFp8Block)})),
        widened(parts.take(dtype, {rows, depth})) {}

  static size_t scratch_bytes(DType dtype, int64_t rows, int64_t depth) {
    ScratchParts parts;
    [[maybe_unused]] const QuantizedRows counted(parts, dtype, rows, depth);
    return parts.used();
  }

  void fill(auto stream, const ConstAnyView& rows) const {
    quantize_fp8(stream, {rows, codes, scales, kFp8Block});
  }

  template <class T>
  void widen(auto stream) const {
    execute_operations(stream, quantized_read<kFp8Block>(codes, E4m3{}, scales), Cast<T>{},
                       write_as<T>(widened));
  }
};

inline size_t scratch_for_input(const ConstAnyView& rows, bool quantize_input) {
  return quantize_input
             ? QuantizedRows::scratch_bytes(rows.dtype(), rows.extent().rows(), rows.extent().width)
             : 0;
}

/// A kept plan doesn't cover this, so it is for each call.
inline void check_quantized_input(const char* op, const char* name, const AnyWeight& weights,
                                  bool quantize_input) {
  if (!quantize_input) return;
  const auto& quantized = weights.quantized();
  if (!quantized || !quantized->is_fp8())
    refuse(op, "quantize_input needs ", name, " in fp8_block or fp8_row, but it has ",
           quantized ? "codes" : "elements", " of ", weights.dtype());
  if (weights.extent().elements() > 0) check_for_fp8_unit(op, name, quantized->codes());
}

}  // namespace lanefuse::detail
