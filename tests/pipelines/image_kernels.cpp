#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

lf::Resize resize_to(const auto& view) { return {view.extent().width, view.extent().height}; }

struct Square {
  [[nodiscard]] static LF_FN auto exec(auto x) { return x * x; }
};

struct SumPool {
  static constexpr bool kReadsBack = true;

  [[nodiscard]] auto over(const auto& read) const {
    return lf::SampledRead{*this, read, lf::extent_of(read).width / 2, lf::extent_of(read).height / 2};
  }
  [[nodiscard]] static LF_FN auto exec(const auto& plane, int32_t y) {
    return [upper = plane[2 * y], lower = plane[2 * y + 1]](auto x) {
      return upper[2 * x] + upper[2 * x + 1] + lower[2 * x] + lower[2 * x + 1];
    };
  }
};

}  // namespace

template <class Stream, class T>
void Geometry<Stream, T>::crop_and_pad(Stream stream, lf::TF fusion, In<T> x, lf::Box box,
                                       lf::Margins margins, std::optional<lf::BorderMode> mode, Out<T> out) {
  const auto cropped = PerThreadRead{x}.then(lf::Crop{box});
  execute(stream, fusion,
          mode ? cropped.then(lf::Border{margins, *mode}) : cropped.then(lf::Border{margins, 9}),
          PerThreadWrite{out});
}

template <class Stream, class T>
void Geometry<Stream, T>::bilinear(Stream stream, lf::TF fusion, In<T> x, Out<AsFloat<T>> out) {
  execute(stream, fusion, PerThreadRead{x}, resize_to(out), PerThreadWrite{out});
}

template <class Stream>
void Images<Stream>::nearest(Stream stream, lf::TF fusion, In<lf::Pixel<int16_t, 3>> x,
                             Out<lf::Pixel<int16_t, 3>> out) {
  execute(stream, fusion, PerThreadRead{x}, resize_to(out).nearest(), PerThreadWrite{out});
}

template <class Stream>
void Images<Stream>::letterbox(Stream stream, lf::TF fusion, In<Bytes<3>> x, Out<Floats<3>> out) {
  execute(stream, fusion, PerThreadRead{x}, resize_to(out).keep_aspect(lf::Pixel{1, 2, 3}),
          PerThreadWrite{out});
}

template <class Stream>
void Images<Stream>::resize_each(Stream stream, lf::TF fusion, const Ins<uint8_t>& planes, int64_t used,
                                 int64_t width, Out<float> out) {
  const lf::BatchRead batch{reads_of(planes), used, 7};
  execute(stream, fusion, batch.then(lf::Resize{width, out.extent().height}).then(lf::Add{1.0F}),
          lf::TensorWrite{out});
}

template <class Stream>
void Images<Stream>::resize_a_chain(Stream stream, lf::TF fusion, In<lf::fp16> x, Out<float> out) {
  const auto geometry =
      lf::chain(lf::Border{{1, 1, 1, 1}, lf::BorderMode::kReflect}, lf::Resize{5, 4}.nearest());
  execute(stream, fusion, PerThreadRead{x}, Square{}, geometry, resize_to(out), PerThreadWrite{out});
}

template <class Stream>
void Images<Stream>::pool(Stream stream, lf::TF fusion, In<uint8_t> x, Out<int32_t> out) {
  execute(stream, fusion, PerThreadRead{x}, lf::Add{1}, SumPool{}, lf::Sub{4}, PerThreadWrite{out});
}

template struct Geometry<lf::Stream, Bytes<1>>;
template struct Geometry<lf::Stream, Bytes<2>>;
template struct Geometry<lf::Stream, Bytes<3>>;
template struct Geometry<lf::Stream, float>;
template struct Geometry<lf::Stream, Floats<4>>;
template struct Images<lf::Stream>;
