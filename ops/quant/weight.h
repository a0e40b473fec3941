#pragma once

#include <optional>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/ops/quant/options.h>

namespace lanefuse {

/// Weights of shape [n, k] or [L, n, k], as a checkpoint holds them. It only names their memory.
///
///   Format     Codes                 Scales
///   kFp8Block  e4m3 [n, k]           a float dtype, [⌈n / 128⌉, ⌈k / 128⌉]
///   kFp8Row    e4m3 [n, k]           a float dtype, [n, 1]
///   kInt4      i32 [n, k / 8]        a float dtype, [n, k / g] for a g of 32, 64 or 128
///   kMxfp4     u8 [n, k / 2]         u8 [n, k / 32]
///
/// kInt4 may have zero points, in u8 and in the scales' shape.
class QuantizedWeight {
 public:
  QuantizedWeight(WeightFormat format, const ConstAnyView& codes, const ConstAnyView& scales,
                  const ConstAnyView& zeros = {});

  [[nodiscard]] WeightFormat format() const { return format_; }
  [[nodiscard]] bool is_fp8() const {
    return format_ == WeightFormat::kFp8Block || format_ == WeightFormat::kFp8Row;
  }
  [[nodiscard]] const ConstAnyView& codes() const { return codes_; }
  [[nodiscard]] const ConstAnyView& scales() const { return scales_; }
  [[nodiscard]] const ConstAnyView& zeros() const { return zeros_; }
  [[nodiscard]] const Dims& shape() const { return shape_; }
  /// The weights that share a scale. Its sides are powers of two.
  [[nodiscard]] Extent block() const { return block_; }

 private:
  WeightFormat format_;
  ConstAnyView codes_;
  ConstAnyView scales_;
  ConstAnyView zeros_;
  Dims shape_;
  Extent block_;
};

/// An op's weights: any view, or a QuantizedWeight. Of that it shows the shape and the device, and no data.
class AnyWeight : public ConstAnyView {
 public:
  using ConstAnyView::ConstAnyView;
  AnyWeight(const ConstAnyView& view) : ConstAnyView(view) {}
  AnyWeight(const QuantizedWeight& weight)
      : ConstAnyView(nullptr, weight.codes().dtype(), weight.shape(), weight.codes().device()),
        quantized_(weight) {}

  [[nodiscard]] const std::optional<QuantizedWeight>& quantized() const { return quantized_; }

 private:
  std::optional<QuantizedWeight> quantized_;
};

}  // namespace lanefuse
