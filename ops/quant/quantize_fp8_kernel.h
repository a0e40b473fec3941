#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/quant/fp8_row.h>
#include <lanefuse/ops/quant/quantize_fp8.h>

namespace lanefuse::detail {

/// A row is one block.
struct QuantizeFp8 {
  static LF_FN void exec(auto& row, auto x, auto values, auto scales) {
    store_as_fp8(row, row.keep(row.load(x)), values, scales);
  }
};

template <>
struct Definition<QuantizeFp8Args> {
  static void check(const QuantizeFp8Args& args) {
    Dims shape = args.x.shape();
    shape[shape.rank() - 1] = ceil_div(args.x.extent().width, args.block);
    check_view(name_of(args), "scales", args.scales, shape, {DType::f32});
  }

  template <TF kFusion, class T>
  static void launch(auto stream, QuantizeFp8Args args) {
    merge_dims(0, args.x.shape().rank() - 1, args.x, args.values, args.scales);
    const Dims& shape = args.x.shape();
    const int64_t width = args.x.extent().width;
    // Blocks take a dimension of their own, so the first has to go if there is none to spare.
    const bool is_full = shape.rank() == kMaxRank;
    const Dims rows(std::span(shape.begin() + int{is_full}, shape.end() - 1));
    for (int64_t part = 0; part < (is_full ? shape[0] : 1); ++part) {
      const auto in_blocks = [&](const auto& view, int64_t first, int64_t count, int64_t length) {
        return (is_full ? view.slice(0, part, part + 1) : view)
            .slice(-1, first, first + count * length)
            .reshape(with_last(with_last(rows, count), length));
      };
      const auto quantize = [&](int64_t first, int64_t count, int64_t length) {
        if (count * length == 0) return;
        execute_rows<kFusion>(
            stream, QuantizeFp8{},
            PerThreadRead{in_blocks(args.x.as<T>(), first * args.block, count, length)},
            PerThreadWrite{in_blocks(args.values.as<e4m3>(), first * args.block, count, length)},
            PerRow{PerThreadWrite{in_blocks(args.scales.as<float>(), first, count, 1)}});
      };
      quantize(0, width / args.block, args.block);
      quantize(width / args.block, 1, width % args.block);
    }
  }
};

}  // namespace lanefuse::detail
