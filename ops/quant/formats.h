#pragma once

#include <lanefuse/core/execution_model/gemm/quantized_read.h>
#include <lanefuse/ops/quant/weight.h>

namespace lanefuse::detail {

/// The shipped formats share their kernels.
struct ShippedFormat {
  static constexpr int kRun = 32;
  static constexpr bool kKeepsOrder = true;
  WeightFormat which;

  LF_FN void dispatch(const auto& visit) const {
    if (which == WeightFormat::kInt4) {
      visit(Format<32, Uint4, Cast<float>>{});
    } else if (which == WeightFormat::kMxfp4) {
      visit(Format<32, E2m1, E8m0>{});
    } else {
      visit(Fp8Format{});
    }
  }
};

template <class Format>
QuantizedRead<Format> read_of(const QuantizedWeight& weight, const Format& format) {
  return {format, weight.codes(), weight.scales(), weight.zeros(), weight.block()};
}

inline QuantizedRead<ShippedFormat> read_of(const QuantizedWeight& weight) {
  return read_of(weight, ShippedFormat{weight.format()});
}

}  // namespace lanefuse::detail
