#include <lanefuse/kernel.h>

#include "model_kernels.h"

namespace model_kernels {
namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

struct Int4 {
  [[nodiscard]] LF_FN auto exec(auto code, auto scale) const { return lf::cast<float>(code - 8) * scale; }
};

struct Mxfp4 {
  [[nodiscard]] LF_FN auto exec(auto code, auto exponent) const {
    return lf::E2m1{}.exec(code) * lf::E8m0{}.exec(lf::cast<float>(exponent));
  }
};

struct RmsNormBackward {
  float eps;

  LF_FN void exec(auto& row, auto x, auto weight, auto dy, auto dx, auto dweight) const {
    const auto h = row.keep(row.load(x));
    const auto gradient = row.keep(row.load(dy));
    const auto weighted = row.keep(gradient * row.load(weight));
    const auto means = row.mean(lf::apply(lf::Merge{}, h * h, h * weighted));
    const float scale = lf::rsqrt(means[0] + eps);
    row.store(dx, lf::fma(h, -means[1] * scale * scale, weighted) * scale);
    row.store(dweight, gradient * (h * scale));
  }
};

}  // namespace

template <class Stream>
void On<Stream>::unpack_int4(Stream stream, In<int32_t> codes, In<bf16> scales, Out<bf16> weights) {
  lf::execute_operations(stream, lf::UnpackRead<4>(codes), lf::RepeatRead(PerThreadRead{scales}, 32), Int4{},
                         lf::Cast<bf16>{}, PerThreadWrite{weights});
}

template <class Stream>
void On<Stream>::unpack_mxfp4(Stream stream, In<uint8_t> codes, In<uint8_t> scales, Out<bf16> weights) {
  lf::execute_operations(stream, lf::UnpackRead<4>(codes), lf::RepeatRead(PerThreadRead{scales}, 32), Mxfp4{},
                         lf::Cast<bf16>{}, PerThreadWrite{weights});
}

template <class Stream>
void On<Stream>::rms_norm_backward(Stream stream, lf::Scratch scratch, In<bf16> x, In<bf16> weight,
                                   In<bf16> dy, Out<bf16> dx, Out<float> dweight) {
  lf::execute_rows(stream, scratch, RmsNormBackward{1e-6F}, PerThreadRead{x}, PerThreadRead{weight},
                   PerThreadRead{dy}, PerThreadWrite{dx},
                   lf::ColumnTotal{lf::Sum<float>{}, PerThreadWrite{dweight}});
}

template <class Stream>
void On<Stream>::transpose(Stream stream, In<float> x, Out<float> y) {
  lf::execute_transpose(stream, PerThreadRead{x}, PerThreadWrite{y});
}

template <class Stream>
void On<Stream>::to_channels_last(Stream stream, In<bf16> x, Out<bf16> y) {
  const int64_t batch = x.shape()[0];
  const int64_t channels = x.shape()[1];
  lf::execute_transpose(stream, PerThreadRead{x.reshape({batch, channels, -1})},
                        PerThreadWrite{y.reshape({batch, -1, channels})});
}

template <class Stream>
void On<Stream>::warp(Stream stream, In<Rgb> image, const std::array<float, 6>& matrix,
                      Out<lf::Pixel<float, 3>> out) {
  lf::execute_operations(stream, PerThreadRead{image},
                         lf::WarpAffine{matrix, out.extent().width, out.extent().height, 114.0F},
                         PerThreadWrite{out});
}

template struct On<lf::Stream>;

}  // namespace model_kernels
