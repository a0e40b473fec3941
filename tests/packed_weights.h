#pragma once

#include <random>

#include <lanefuse/core/execution_model/scratch_sizes.h>
#include <lanefuse/ops/quant/weight.h>

#include "../fixtures/reference/quantized.h"
#include "support.h"

using lf::WeightFormat;

struct Packing {
  WeightFormat format;
  lf::DType scale_type = lf::DType::f32;
  int64_t group = 32;  ///< For int4.
  bool has_zeros = false;
};

/// Each way of decoding, for rows of either half.
inline const std::vector<Packing> kPackings{{WeightFormat::kFp8Block},
                                            {WeightFormat::kFp8Row, lf::DType::bf16},
                                            {WeightFormat::kInt4, lf::DType::bf16},
                                            {WeightFormat::kInt4, lf::DType::f16, 64, true},
                                            {WeightFormat::kInt4, lf::DType::bf16, 128, true},
                                            {WeightFormat::kMxfp4, lf::DType::u8}};

/// Random weights of about 0.02, in a shape of [n, k] or [L, n, k].
struct PackedWeights : Packing {
  lf::Dims shape;
  std::vector<uint8_t> bytes;
  Values scales;
  Values zeros;

  PackedWeights(const Packing& packing, const lf::Dims& sizes, unsigned seed = 1)
      : Packing(packing), shape(sizes) {
    std::mt19937 random(seed);
    bytes.resize(count_of(shape) * bits() / 8);
    for (uint8_t& byte : bytes) {
      byte = static_cast<uint8_t>(random());
      if (bits() == 8 && byte % 128 == 127) byte = 0;
    }
    for (int64_t i = 0; i < count_of(blocks()); ++i) {
      const auto power = static_cast<int>(random() % 3);
      const double scale = std::ldexp(1 + static_cast<double>(random() % (1 << 23)) * 0x1p-23,
                                      power - (bits() == 8 ? 14 : 10));
      scales.push_back(format == WeightFormat::kMxfp4 ? 119 + power
                                                      : reference::rounded(scale, scale_format()));
      zeros.push_back(has_zeros ? static_cast<double>(random() % 16) : 8);
    }
  }

  [[nodiscard]] int bits() const {
    return format == WeightFormat::kFp8Block || format == WeightFormat::kFp8Row ? 8 : 4;
  }
  [[nodiscard]] int64_t depth() const { return shape.end()[-1]; }
  [[nodiscard]] int64_t lines() const { return shape.end()[-2]; }

  [[nodiscard]] double level(int64_t index) const {
    if (bits() == 8) return reference::e4m3_level(bytes[index]);
    const int code = bytes[index / 2] >> (index % 2 * 4) & 15;
    return format == WeightFormat::kMxfp4 ? reference::e2m1_level(code) : code - zeros[block_of(index)];
  }

  [[nodiscard]] double scale(int64_t index) const {
    const int64_t block = block_of(index);
    if (zeros[block] > 15) return reference::kNan;
    return format == WeightFormat::kMxfp4 ? reference::e8m0_scale(scales[block]) : scales[block];
  }

  [[nodiscard]] Values exact() const {
    Values weights(count_of(shape));
    for (int64_t i = 0; i < std::ssize(weights); ++i) weights[i] = level(i) * scale(i);
    return weights;
  }

  /// The codes take only a placement's misalignment and padding.
  lf::QuantizedWeight in(Trial& trial, Placement placement = {}) const {
    const auto codes = [&]<class Word>(Word) -> lf::ConstAnyView {
      std::vector<Word> words(bytes.size() / sizeof(Word));
      std::ranges::copy(bytes, reinterpret_cast<uint8_t*>(words.data()));
      return trial.input(with_width(shape, depth() * bits() / 8 / int64_t{sizeof(Word)}), words,
                         {placement.misalignment, placement.row_padding});
    };
    lf::ConstAnyView stored;
    lf::detail::DTypeSet<float, bf16, fp16, uint8_t>::dispatch(
        scale_type, [&]<class S>(S) { stored = trial.input(blocks(), as<S>(scales), placement); });
    return {format,
            bits() == 8                     ? codes(lf::e4m3{})
            : format == WeightFormat::kInt4 ? codes(int32_t{})
                                            : codes(uint8_t{}),
            stored,
            has_zeros ? lf::ConstAnyView(trial.input(blocks(), as<uint8_t>(zeros), placement))
                      : lf::ConstAnyView()};
  }

 private:
  [[nodiscard]] reference::Format scale_format() const {
    return scale_type == lf::DType::bf16  ? reference::kBf16
           : scale_type == lf::DType::f16 ? reference::kF16
                                          : reference::kF32;
  }
  [[nodiscard]] int64_t block_height() const { return format == WeightFormat::kFp8Block ? 128 : 1; }
  [[nodiscard]] int64_t block_width() const {
    return format == WeightFormat::kFp8Row ? int64_t{1} << 40 : bits() == 8 ? 128 : group;
  }
  [[nodiscard]] int64_t across() const {
    return format == WeightFormat::kFp8Row ? 1 : lf::detail::ceil_div(depth(), block_width());
  }
  [[nodiscard]] int64_t down() const { return lf::detail::ceil_div(lines(), block_height()); }

  [[nodiscard]] lf::Dims blocks() const {
    lf::Dims all = with_width(shape, across());
    all[all.rank() - 2] = down();
    return all;
  }

  [[nodiscard]] int64_t block_of(int64_t index) const {
    const int64_t line = index / depth();
    return (line / lines() * down() + line % lines() / block_height()) * across() +
           index % depth() / block_width();
  }
};

/// What quantize_input makes of rows of this length: each element's level, and its block's scale.
inline std::pair<Values, Values> as_fp8_rows(const Values& rows, size_t depth) {
  Values levels;
  Values scales;
  for (size_t first = 0; first < rows.size(); first = levels.size()) {
    const auto block = std::span(rows).subspan(first, std::min<size_t>(128, depth - first % depth));
    const auto largest =
        static_cast<float>(std::abs(std::ranges::max(block, {}, [](double x) { return std::abs(x); })));
    const float scale = largest == 0 ? 1 : largest / 448;
    for (const double x : block) {
      levels.push_back(reference::e4m3_level(lf::e4m3(static_cast<float>(x) * (1 / scale)).bits));
      scales.push_back(scale);
    }
  }
  return {levels, scales};
}
