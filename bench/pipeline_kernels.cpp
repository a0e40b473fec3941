#include <lanefuse/kernel.h>
#include <lanefuse/ops/image/crop_resize_normalize.h>

#include "pipelines.h"

namespace bench {
namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

void in_one_pass(lf::Stream stream, Passes passes, const auto&... steps) {
  passes == Passes::kOne ? lf::execute_operations(stream, steps...)
                         : lf::execute_operations<lf::TF::DISABLED>(stream, steps...);
}

/// The first Operation goes from `x` to `out`, and each other one makes a pass over `out`.
void one_by_one(lf::Stream stream, const auto& x, const auto& out, const auto& first, const auto&... rest) {
  lf::execute_operations(stream, PerThreadRead{x}, first, PerThreadWrite{out});
  (lf::execute_operations(stream, PerThreadRead{out}, rest, PerThreadWrite{out}), ...);
}

void elementwise(lf::Stream stream, Passes passes, const auto& x, const auto& out, const auto&... ops) {
  if (passes == Passes::kSeparate) return one_by_one(stream, x, out, ops...);
  in_one_pass(stream, passes, PerThreadRead{x}, ops..., PerThreadWrite{out});
}

auto centred() { return lf::Sub{lf::Pixel{kMean[0], kMean[1], kMean[2]}}; }
auto scaled() { return lf::Mul{1.0F / lf::Pixel{kStddev[0], kStddev[1], kStddev[2]}}; }

struct RmsNorm {
  static LF_FN void exec(auto& row, auto x, auto weight, auto y) {
    const auto h = row.keep(row.load(x));
    row.store(y, h * lf::rsqrt(row.mean(h * h) + 1e-6F) * row.load(weight));
  }
};

}  // namespace

template <class Stream>
void Pipelines<Stream>::mul_add_mul_add(Stream stream, Passes passes, View<float> x, View<float> out) {
  elementwise(stream, passes, x, out, lf::Mul{1.5F}, lf::Add{2.0F}, lf::Mul{0.75F}, lf::Add{-1.0F});
}

template <class Stream>
void Pipelines<Stream>::normalize(Stream stream, Passes passes, View<Rgb> x, View<FloatRgb> out) {
  elementwise(stream, passes, x, out, lf::Cast<float>{}, centred(), scaled());
}

template <class Stream>
void Pipelines<Stream>::saturating_add(Stream stream, Passes passes, View<uint8_t> x, View<int16_t> spare,
                                       View<uint8_t> out) {
  if (passes != Passes::kSeparate)
    return in_one_pass(stream, passes, PerThreadRead{x}, lf::Add{50}, lf::SaturateCast<uint8_t>{},
                       PerThreadWrite{out});
  one_by_one(stream, x, spare, lf::chain(lf::Add{50}, lf::Cast<int16_t>{}));
  one_by_one(stream, spare, out, lf::SaturateCast<uint8_t>{});
}

template <class Stream>
void Pipelines<Stream>::crop_resize_normalize(Stream stream, Passes passes, View<Rgb> image,
                                              std::span<const lf::Box> boxes, View<Rgb> spare_crops,
                                              View<FloatRgb> spare_resized, View<float> out) {
  if (passes == Passes::kOne)
    return lf::crop_resize_normalize(
        stream, {.image = image, .boxes = boxes, .out = out, .mean = kMean, .stddev = kStddev});
  std::vector<decltype(PerThreadRead{image}.then(lf::Crop{}))> crops;
  for (const lf::Box& box : boxes) crops.push_back(PerThreadRead{image}.then(lf::Crop{box}));
  const lf::Resize resize{out.extent().width, out.extent().height};
  const lf::TensorSplit<FloatRgb> split{out};
  if (passes == Passes::kOneWithoutThreadFusion)
    return lf::execute_operations<lf::TF::DISABLED>(stream, lf::BatchRead{lf::at_most<64>(crops)}, resize,
                                                    centred(), scaled(), split);
  lf::execute_operations(stream, lf::BatchRead{lf::at_most<64>(crops)}, PerThreadWrite{spare_crops});
  one_by_one(stream, spare_crops, spare_resized, resize, centred(), scaled());
  lf::execute_operations(stream, PerThreadRead{spare_resized}, split);
}

template <class Stream>
void Pipelines<Stream>::circular_batch(Stream stream, Passes passes, View<float> planes, View<float> out) {
  const int64_t count = planes.shape()[0];
  std::vector<PerThreadRead<float>> reads;
  reads.reserve(count);
  for (int64_t z = 0; z < count; ++z) reads.push_back({planes.slice(0, z, z + 1)});
  if (passes != Passes::kSeparate)
    return in_one_pass(stream, passes, lf::CircularBatchRead{lf::BatchRead{lf::at_most<64>(reads)}, 1},
                       lf::Mul{2.0F}, lf::TensorWrite{out});
  for (int64_t z = 0; z < count; ++z)
    one_by_one(stream, reads[(z + 1) % count].view, out.slice(0, z, z + 1), lf::Mul{2.0F});
}

template <class Stream>
void Pipelines<Stream>::dequantized_rms_norm(Stream stream, Passes passes, View<lf::e4m3> codes,
                                             View<float> scales, View<lf::bf16> weight, View<float> spare,
                                             View<lf::bf16> out) {
  const lf::Fp8TokenDequantRead dequantized{codes, scales};
  const PerThreadRead weights{weight};
  const PerThreadWrite write{out};
  if (passes == Passes::kOne) return lf::execute_rows(stream, RmsNorm{}, dequantized, weights, write);
  if (passes == Passes::kOneWithoutThreadFusion)
    return lf::execute_rows<lf::TF::DISABLED>(stream, RmsNorm{}, dequantized, weights, write);
  lf::execute_operations(stream, dequantized, PerThreadWrite{spare});
  lf::execute_rows(stream, RmsNorm{}, PerThreadRead{spare}, weights, write);
}

template struct Pipelines<lf::Stream>;

}  // namespace bench
