#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

/// Holds a chain as it would any Operation.
template <class Op>
struct Twice {
  Op op;

  [[nodiscard]] LF_FN auto exec(auto x) const { return lf::apply(op, lf::apply(op, x)); }
};

}  // namespace

template <class Stream>
void Composed<Stream>::split(Stream stream, lf::TF fusion, In<Bytes<3>> x, Out<float> planar) {
  execute(stream, fusion, PerThreadRead{x}, lf::Cast<float>{}, lf::TensorSplit<Floats<3>>{planar});
}

template <class Stream>
void Composed<Stream>::pack(Stream stream, lf::TF fusion, In<uint8_t> planar, Out<Bytes<4>> out) {
  execute(stream, fusion, lf::TensorPack<Bytes<4>>{planar}, PerThreadWrite{out});
}

template <class Stream>
void Composed<Stream>::nested(Stream stream, lf::TF fusion, In<float> a, In<float> b, Out<float> out) {
  const auto less = lf::chain(lf::Sub{1.0F}).then(lf::Sub{0.5F});
  const auto product =
      PerThreadRead{a}.then(lf::Add{1.0F}).then(PerThreadRead{b}.then(lf::Mul{2.0F})).then(lf::Mul{});
  execute(stream, fusion, product, lf::chain(Twice<decltype(less)>{less}, PerThreadWrite{out}));
}

template <class Stream>
void Composed<Stream>::write_midway(Stream stream, lf::TF fusion, In<float> x, Out<lf::bf16> third,
                                    In<float> factor, Out<float> out) {
  execute(stream, fusion, PerThreadRead{x}, lf::Div{3.0F}, lf::Cast<lf::bf16>{}, PerThreadWrite{third},
          PerThreadRead{factor}, lf::Mul{}, PerThreadWrite{out});
}

template <class Stream>
void Composed<Stream>::batch_to_batch(Stream stream, lf::TF fusion, const Ins<float>& from, int64_t used,
                                      const Outs<float>& to) {
  const auto read = [&](size_t z) { return PerThreadRead{from[z]}.then(lf::Mul{static_cast<float>(z + 1)}); };
  const auto write = [&](size_t z) {
    return lf::chain(lf::Add{static_cast<float>(10 * z)}, PerThreadWrite{to[z]});
  };
  execute(stream, fusion, lf::BatchRead{std::array{read(0), read(1), read(2)}, used, -1.0F},
          lf::BatchWrite{std::array{write(0), write(1), write(2)}});
}

template <class Stream>
void Composed<Stream>::weigh_and_divide(Stream stream, lf::TF fusion, const Ins<int32_t>& a,
                                        In<int32_t> weight, const Ins<int32_t>& b, const Outs<int32_t>& out) {
  execute(stream, fusion, lf::BatchRead{reads_of(a)}.then(PerThreadRead{weight}, lf::Mul{}),
          lf::BatchRead{reads_of(b)}, lf::Div{}, lf::BatchWrite{writes_of(out)});
}

template <class Stream>
void Composed<Stream>::per_plane(Stream stream, lf::TF fusion, In<float> a, Out<float> a_out, In<Bytes<3>> b,
                                 Out<float> b_out) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_per_plane<constant.value>(stream, PerThreadRead{a}.then(lf::Add{1.0F}, PerThreadWrite{a_out}),
                                          PerThreadRead{b}.then(lf::Grey{}, PerThreadWrite{b_out}));
  });
}

template <class Stream>
void Composed<Stream>::push(Stream stream, lf::TF fusion, lf::CircularTensor<float>& tensor, In<float> x) {
  with_fusion(fusion,
              [&](auto constant) { tensor.update<constant.value>(stream, PerThreadRead{x}, lf::Mul{2.0F}); });
}

template <class Stream>
void Composed<Stream>::push(Stream stream, lf::TF fusion, lf::CircularTensor<float>& tensor, In<Bytes<3>> x) {
  with_fusion(fusion,
              [&](auto constant) { tensor.update<constant.value>(stream, PerThreadRead{x}, lf::Mul{2.0F}); });
}

template struct Composed<lf::Stream>;
