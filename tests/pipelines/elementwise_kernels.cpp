#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

/// One kernel for them all.
struct Activate {
  Activation which;

  template <class V>
  [[nodiscard]] LF_FN V exec(V x) const {
    switch (which) {
      case Activation::kRelu:
        return lf::apply(lf::Relu{}, x);
      case Activation::kLeakyRelu:
        return lf::apply(lf::LeakyRelu{}, x);
      case Activation::kSigmoid:
        return lf::apply(lf::Sigmoid{}, x);
      case Activation::kTanh:
        return lf::apply(lf::Tanh{}, x);
      case Activation::kSilu:
        return lf::apply(lf::Silu{}, x);
      case Activation::kGelu:
        return lf::apply(lf::Gelu{}, x);
      default:
        return lf::apply(lf::GeluTanh{}, x);
    }
  }
};

/// Drops the value so far, for a fresh Read.
struct Latest {
  [[nodiscard]] static LF_FN auto exec(auto /*earlier*/, auto x) { return x; }
};

/// Written for one value, and given pixels.
struct Square {
  template <class V>
  [[nodiscard]] LF_FN V exec(V x) const {
    V result = 1.0F;
    result *= lf::abs(x);
    return result * lf::select(x < 0.0F, -x, x);
  }
};

struct PlainTriple {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN float exec(float x) { return 3 * x; }
};

struct PlainSort {
  static constexpr bool kLaneByLane = true;

  [[nodiscard]] static LF_FN Floats<2> exec(Floats<2> p) { return p[0] < p[1] ? Floats<2>{p[1], p[0]} : p; }
};

}  // namespace

template <class Stream>
void Elementwise<Stream>::activate(Stream stream, lf::TF fusion, Activation activation, In<float> x,
                                   Out<float> out) {
  execute(stream, fusion, PerThreadRead{x}, Activate{activation}, PerThreadWrite{out});
}

template <class Stream>
void Elementwise<Stream>::saturate(Stream stream, lf::TF fusion, In<float> x, Out<int8_t> bytes,
                                   Out<int32_t> ints, Out<lf::fp16> halves, Out<lf::e4m3> fp8s,
                                   Out<uint16_t> from_ints) {
  const auto to = [&]<class T>(const Out<T>& out) {
    return lf::chain(lf::SaturateCast<T>{}, PerThreadWrite{out});
  };
  const auto again = lf::chain(PerThreadRead{x}, Latest{});
  execute(stream, fusion, PerThreadRead{x}, to(bytes), again, to(halves), again, to(fp8s), again, to(ints),
          to(from_ints));
}

template <class Stream>
void Elementwise<Stream>::grey(Stream stream, lf::TF fusion, In<Bytes<4>> bgra, Out<uint8_t> grey,
                               Out<Bytes<3>> merged) {
  const PerThreadRead read{bgra};
  execute(stream, fusion, read, lf::Reorder<2, 1, 0>{}, lf::Grey{}, lf::SaturateCast<uint8_t>{},
          PerThreadWrite{grey}, read.then(lf::Channel<1>{}), read.then(lf::Channel<3>{}), lf::Merge{},
          lf::Reorder<1, 0, 2>{}, lf::Cast<uint8_t>{}, PerThreadWrite{merged});
}

template <class Stream>
void Elementwise<Stream>::mix(Stream stream, lf::TF fusion, In<lf::Pixel<lf::bf16, 2>> a, In<float> b,
                              Out<Floats<2>> out) {
  execute(stream, fusion, PerThreadRead{a}, PerThreadRead{b}, lf::Mul{}, lf::Sub{lf::Pixel{1.0F, 2.0F}},
          lf::Clamp{lf::Pixel{-1.0F, -3.0F}, lf::Pixel{0.0F, 1.0F}}, Square{}, PlainTriple{}, PlainSort{},
          PerThreadWrite{out});
}

template struct Elementwise<lf::Stream>;
