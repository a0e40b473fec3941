#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using Plane = lf::PerThreadRead<float>;
static_assert(lf::ThreadFusionCapable<lf::TensorRead<float>>);
static_assert(lf::ThreadFusionCapable<lf::TensorSplit<Floats<3>>>);
static_assert(lf::ThreadFusionCapable<lf::TensorPack<Bytes<2>>>);
static_assert(lf::ThreadFusionCapable<lf::CircularTensorWrite<float>>);
static_assert(lf::ThreadFusionCapable<lf::CircularBatchRead<lf::CircularBatchRead<lf::BatchRead<Plane, 2>>>>);
static_assert(lf::ThreadFusionCapable<lf::Fp8TokenDequantRead>);
static_assert(lf::ThreadFusionCapable<decltype(Plane{}.then(lf::Mul{2.0F}, lf::Crop{}, lf::Resize{1, 1}))>);

}  // namespace

template <class Stream, class T>
void Memory<Stream, T>::brighten(Stream stream, lf::TF fusion, In<T> x, Out<T> out) {
  execute(stream, fusion, lf::PerThreadRead{x}, lf::Add{200}, lf::SaturateCast<T>{}, lf::PerThreadWrite{out});
}

template <class Stream, class T>
void Memory<Stream, T>::halve(Stream stream, lf::TF fusion, In<T> x, Out<AsFloat<T>> out) {
  execute(stream, fusion, lf::TensorRead{x}.then(lf::Div{2.0F}).then(lf::TensorWrite{out}));
}

template <class Stream, class T>
void Memory<Stream, T>::stack(Stream stream, lf::TF fusion, const Ins<T>& planes, int64_t used, Turn turn,
                              Turn again, Turn written, Out<T> out) {
  const lf::CircularBatchRead once{lf::BatchRead{reads_of(planes), used, 7}, turn.first, turn.direction};
  execute(stream, fusion, lf::CircularBatchRead{once, again.first, again.direction},
          lf::CircularTensorWrite{out, written.first, written.direction});
}

template <class Stream, class T>
void Memory<Stream, T>::unstack(Stream stream, lf::TF fusion, In<T> x, Turn read, Turn written,
                                const Outs<T>& planes, int64_t used) {
  execute(stream, fusion, lf::CircularTensorRead{x, read.first, read.direction},
          lf::CircularBatchWrite{lf::BatchWrite{writes_of(planes), used}, written.first, written.direction});
}

template struct Memory<lf::Stream, Bytes<1>>;
template struct Memory<lf::Stream, Bytes<2>>;
template struct Memory<lf::Stream, Bytes<3>>;
template struct Memory<lf::Stream, float>;
template struct Memory<lf::Stream, Floats<4>>;
