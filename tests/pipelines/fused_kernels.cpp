#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

struct RmsNorm {
  static LF_FN void exec(auto& row, auto x, auto weight, auto y) {
    const auto h = row.keep(row.load(x));
    row.store(y, h * lf::rsqrt(row.mean(h * h) + 1e-6F) * row.load(weight));
  }
};

struct Centre {
  static LF_FN void exec(auto& row, auto x, auto y) {
    const auto pixels = row.keep(row.load(x));
    row.store(y, pixels - row.mean(pixels));
  }
};

}  // namespace

template <class Stream>
void Fused<Stream>::dequantize(Stream stream, lf::TF fusion, In<lf::e4m3> codes, In<float> scales,
                               Out<float> out) {
  execute(stream, fusion, lf::Fp8TokenDequantRead{codes, scales}, PerThreadWrite{out});
}

template <class Stream>
void Fused<Stream>::dequantized_norm(Stream stream, lf::TF fusion, In<lf::e4m3> codes, In<float> scales,
                                     In<float> w, Out<lf::bf16> out) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, RmsNorm{}, lf::Fp8TokenDequantRead{codes, scales},
                                     PerThreadRead{w}.then(lf::Add{1.0F}),
                                     lf::chain(lf::Relu{}, lf::Cast<lf::bf16>{}, PerThreadWrite{out}));
  });
}

template <class Stream>
void Fused<Stream>::centre(Stream stream, lf::TF fusion, const Ins<Bytes<2>>& planes, Out<float> planar) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, Centre{}, lf::BatchRead{reads_of(planes)},
                                     lf::TensorSplit<Floats<2>>{planar});
  });
}

template <class Stream>
void Fused<Stream>::crop_and_sum(Stream stream, lf::TF fusion, lf::Scratch scratch, In<float> x, lf::Box box,
                                 bool columns, bool reverse, Out<float> crop, Out<float> sums) {
  const auto steps = lf::chain(lf::CircularTensorRead{x, 1}, lf::Crop{box}, PerThreadWrite{crop},
                               lf::Scan{lf::Sum<float>{}, false, reverse}, PerThreadWrite{sums});
  with_fusion(fusion, [&](auto constant) {
    columns ? lf::execute_column_scan<constant.value>(stream, scratch, steps)
            : lf::execute_scan<constant.value>(stream, scratch, steps);
  });
}

template struct Fused<lf::Stream>;
