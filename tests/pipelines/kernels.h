#pragma once

#include <lanefuse/core/execution_model/scratch_sizes.h>
#include <lanefuse/ops/image/border.h>
#include <lanefuse/ops/image/box.h>
#include <lanefuse/ops/image/resize.h>
#include <lanefuse/ops/memory/batch.h>
#include <lanefuse/ops/memory/circular.h>
#include <lanefuse/ops/memory/circular_tensor.h>

#include "../kernel_support.h"

template <int N>
using Bytes = lf::Pixel<uint8_t, N>;
template <int N>
using Floats = lf::Pixel<float, N>;
template <class T>
using AsFloat = lf::detail::WithChannel<T, float>;

template <class T>
using Ins = std::vector<In<T>>;
template <class T>
using Outs = std::vector<Out<T>>;

template <class Op, class Views>
std::vector<Op> one_for_each(const Views& views) {
  std::vector<Op> ops;
  ops.reserve(views.size());
  for (const auto& view : views) ops.push_back({view});
  return ops;
}
template <class T>
auto reads_of(const Ins<T>& views) {
  return one_for_each<lf::PerThreadRead<T>>(views);
}
template <class T>
auto writes_of(const Outs<T>& views) {
  return one_for_each<lf::PerThreadWrite<T>>(views);
}

struct Turn {
  int64_t first;
  lf::Direction direction;
};

/// These are instantiated for each type of for_each_element_type().
template <class Stream, class T>
struct Memory {
  /// Adds 200, saturating.
  static void brighten(Stream stream, lf::TF fusion, In<T> x, Out<T> out);
  /// x / 2, from one dense tensor to another.
  static void halve(Stream stream, lf::TF fusion, In<T> x, Out<AsFloat<T>> out);
  /// A batch that reads 7 by default, turned by `turn` and then by `again`, to a turned tensor.
  static void stack(Stream stream, lf::TF fusion, const Ins<T>& planes, int64_t used, Turn turn, Turn again,
                    Turn written, Out<T> out);
  /// A turned tensor to a turned batch.
  static void unstack(Stream stream, lf::TF fusion, In<T> x, Turn read, Turn written, const Outs<T>& planes,
                      int64_t used);
};

template <class Stream, class T>
struct Geometry {
  /// A crop, and then a constant border of 9 or another kind.
  static void crop_and_pad(Stream stream, lf::TF fusion, In<T> x, lf::Box box, lf::Margins margins,
                           std::optional<lf::BorderMode> mode, Out<T> out);
  static void bilinear(Stream stream, lf::TF fusion, In<T> x, Out<AsFloat<T>> out);
};

template <class Stream>
struct Images {
  static void nearest(Stream stream, lf::TF fusion, In<lf::Pixel<int16_t, 3>> x,
                      Out<lf::Pixel<int16_t, 3>> out);
  /// Over a fill of (1, 2, 3).
  static void letterbox(Stream stream, lf::TF fusion, In<Bytes<3>> x, Out<Floats<3>> out);
  /// Resizes each of a batch that reads 7 by default, and adds 1.
  static void resize_each(Stream stream, lf::TF fusion, const Ins<uint8_t>& planes, int64_t used,
                          int64_t width, Out<float> out);
  /// Squares, adds a reflected pixel all around, and resizes twice: to 5 x 4, and to the output's size.
  static void resize_a_chain(Stream stream, lf::TF fusion, In<lf::fp16> x, Out<float> out);
  /// A user's ReadBack Operation: the sum of each 2 x 2 block.
  static void pool(Stream stream, lf::TF fusion, In<uint8_t> x, Out<int32_t> out);
};

enum class Activation : uint8_t { kRelu, kLeakyRelu, kSigmoid, kTanh, kSilu, kGelu, kGeluTanh };

template <class Stream>
struct Elementwise {
  static void activate(Stream stream, lf::TF fusion, Activation activation, In<float> x, Out<float> out);
  static void saturate(Stream stream, lf::TF fusion, In<float> x, Out<int8_t> bytes, Out<int32_t> ints,
                       Out<lf::fp16> halves, Out<lf::e4m3> fp8s, Out<uint16_t> from_ints);
  /// From BGRA: the grey, and the green, the grey and the alpha in one pixel.
  static void grey(Stream stream, lf::TF fusion, In<Bytes<4>> bgra, Out<uint8_t> grey, Out<Bytes<3>> merged);
  /// a * b - (1, 2) in [(-1, -3), (0, 1)], then a user's Operations: 3 x^2 of each channel, and the larger
  /// first.
  static void mix(Stream stream, lf::TF fusion, In<lf::Pixel<lf::bf16, 2>> a, In<float> b,
                  Out<Floats<2>> out);
};

template <class Stream>
struct Composed {
  static void split(Stream stream, lf::TF fusion, In<Bytes<3>> x, Out<float> planar);
  static void pack(Stream stream, lf::TF fusion, In<uint8_t> planar, Out<Bytes<4>> out);
  /// (a + 1) * (2 b) - 3, from chains inside chains.
  static void nested(Stream stream, lf::TF fusion, In<float> a, In<float> b, Out<float> out);
  /// Writes x / 3 as a half, and then that half times `factor`.
  static void write_midway(Stream stream, lf::TF fusion, In<float> x, Out<lf::bf16> third, In<float> factor,
                           Out<float> out);
  /// Plane z is multiplied by z + 1 as it is read, and gets 10 z added as it is written.
  static void batch_to_batch(Stream stream, lf::TF fusion, const Ins<float>& from, int64_t used,
                             const Outs<float>& to);
  /// a * weight / b, of integers.
  static void weigh_and_divide(Stream stream, lf::TF fusion, const Ins<int32_t>& a, In<int32_t> weight,
                               const Ins<int32_t>& b, const Outs<int32_t>& out);
  /// In one launch: a + 1, and the grey of b.
  static void per_plane(Stream stream, lf::TF fusion, In<float> a, Out<float> a_out, In<Bytes<3>> b,
                        Out<float> b_out);
  /// Adds 2 x.
  static void push(Stream stream, lf::TF fusion, lf::CircularTensor<float>& tensor, In<float> x);
  static void push(Stream stream, lf::TF fusion, lf::CircularTensor<float>& tensor, In<Bytes<3>> x);
};

/// The memory Operations in the row and scan patterns.
template <class Stream>
struct Fused {
  static void dequantize(Stream stream, lf::TF fusion, In<lf::e4m3> codes, In<float> scales, Out<float> out);
  /// RMSNorm of dequantised rows, with a weight of 1 + w, and then a ReLU.
  static void dequantized_norm(Stream stream, lf::TF fusion, In<lf::e4m3> codes, In<float> scales,
                               In<float> w, Out<lf::bf16> out);
  /// Subtracts from each channel of each row its mean, and writes planes.
  static void centre(Stream stream, lf::TF fusion, const Ins<Bytes<2>>& planes, Out<float> planar);
  /// Writes the crop of a turned tensor, and its running sums.
  static void crop_and_sum(Stream stream, lf::TF fusion, lf::Scratch scratch, In<float> x, lf::Box box,
                           bool columns, bool reverse, Out<float> crop, Out<float> sums);
};
