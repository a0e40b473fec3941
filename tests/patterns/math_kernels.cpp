#include <lanefuse/kernel.h>

#include "kernels.h"

namespace {

using lf::PerThreadRead;
using lf::PerThreadWrite;

struct Evaluate {
  static constexpr auto kKind = lf::RowKind::kColumnwise;
  Function function;

  LF_FN void exec(auto& row, auto x, auto out) const {
    switch (function) {
      case Function::kExp:
        return row.store(out, lf::exp(row.load(x)));
      case Function::kExpNegAbs:
        return row.store(out, lf::exp_neg_abs(row.load(x)));
      case Function::kSigmoid:
        return row.store(out, lf::sigmoid(row.load(x)));
      case Function::kTanh:
        return row.store(out, lf::tanh(row.load(x)));
      case Function::kErf:
        return row.store(out, lf::erf(row.load(x)));
      case Function::kRsqrt:
        return row.store(out, lf::rsqrt(row.load(x)));
      case Function::kSqrt:
        return row.store(out, lf::sqrt(row.load(x)));
      case Function::kLog:
        return row.store(out, lf::log(row.load(x)));
      case Function::kLog2:
        return row.store(out, lf::log2(row.load(x)));
      case Function::kLog1p:
        return row.store(out, lf::log1p(row.load(x)));
      case Function::kExp2:
        return row.store(out, lf::exp2(row.load(x)));
      case Function::kExpm1:
        return row.store(out, lf::expm1(row.load(x)));
      case Function::kSin:
        return row.store(out, lf::sin(row.load(x)));
      case Function::kCos:
        return row.store(out, lf::cos(row.load(x)));
      case Function::kFloor:
        return row.store(out, lf::floor(row.load(x)));
      case Function::kCeil:
        return row.store(out, lf::ceil(row.load(x)));
      case Function::kRound:
        return row.store(out, lf::round(row.load(x)));
      case Function::kOneWithSign:
        return row.store(out, lf::copysign(1.0F, row.load(x)));
      case Function::kClampedToOne:
        return row.store(out, lf::clamp(row.load(x), -1.0F, 1.0F));
      case Function::kMinWithZero:
        return row.store(out, lf::min(row.load(x), 0.0F));
      case Function::kExp2AsBf16:
        return row.store(
            out, lf::cast<float>(lf::cast<lf::bf16>(lf::apply(lf::detail::Exp2ForHalves{}, row.load(x)))));
      case Function::kExp2AsFp16:
        return row.store(
            out, lf::cast<float>(lf::cast<lf::fp16>(lf::apply(lf::detail::Exp2ForHalves{}, row.load(x)))));
      case Function::kMaxWithZero:
        return row.store(out, lf::max(row.load(x), 0.0F));
    }
  }
};

struct Power {
  [[nodiscard]] static LF_FN auto exec(auto x, auto y) { return lf::pow(x, y); }
};

template <class From, class To>
void convert(lf::Stream stream, lf::TF fusion, In<From> from, Out<To> to) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_operations<constant.value>(stream, PerThreadRead{from}, lf::Cast<To>{}, PerThreadWrite{to});
  });
}

}  // namespace

template <class Stream>
void Math<Stream>::function(Stream stream, lf::TF fusion, Function function, In<float> x, Out<float> out) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_rows<constant.value>(stream, Evaluate{function}, PerThreadRead{x}, PerThreadWrite{out});
  });
}

template <class Stream>
void Math<Stream>::narrow(Stream stream, lf::TF fusion, In<float> x, Out<lf::bf16> bf16s, Out<lf::fp16> fp16s,
                          Out<int32_t> ints, Out<uint8_t> bytes) {
  convert(stream, fusion, x, bf16s);
  convert(stream, fusion, x, fp16s);
  convert(stream, fusion, x, ints);
  convert(stream, fusion, x, bytes);
}

template <class Stream>
void Math<Stream>::widen(Stream stream, lf::TF fusion, In<lf::bf16> bf16s, In<lf::fp16> fp16s,
                         Out<float> from_bf16, Out<float> from_fp16) {
  convert(stream, fusion, bf16s, from_bf16);
  convert(stream, fusion, fp16s, from_fp16);
}

template <class Stream>
void Math<Stream>::through_wide_integers(Stream stream, lf::TF fusion, In<float> x, Out<uint32_t> words,
                                         Out<int64_t> longs, Out<float> from_words, Out<float> from_longs) {
  convert(stream, fusion, x, words);
  convert(stream, fusion, x, longs);
  convert<uint32_t>(stream, fusion, words, from_words);
  convert<int64_t>(stream, fusion, longs, from_longs);
}

template <class Stream>
void Math<Stream>::power(Stream stream, lf::TF fusion, In<float> x, In<float> y, Out<float> out) {
  execute(stream, fusion, PerThreadRead{x}, PerThreadRead{y}, Power{}, PerThreadWrite{out});
}

template <class Stream>
void Math<Stream>::philox(Stream stream, lf::TF fusion, const lf::Philox& philox, In<int32_t> indices,
                          Out<lf::Pixel<uint32_t, 4>> words) {
  execute(stream, fusion, PerThreadRead{indices}, philox, PerThreadWrite{words});
}

template struct Math<lf::Stream>;
