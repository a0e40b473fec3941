#include <lanefuse/gemm_kernel.h>

#include "gemm_kernels.h"

namespace {

struct Difference {
  float factor;

  [[nodiscard]] LF_FN auto exec(auto gate, auto up) const { return gate - up * factor; }
};

struct Remainder {
  static constexpr bool kLaneByLane = true;
  std::array<int32_t, 13> table{1, 2, 3, 4, 5, 6, 0, 1, 2, 3, 4, 5, 6};

  [[nodiscard]] LF_FN int32_t exec(float sum) const { return table[static_cast<int32_t>(sum) % 7 + 6]; }
};

struct UpsideDown {
  lf::PerThreadWrite<uint8_t> write;

  [[nodiscard]] LF_FN lf::Extent extent() const { return lf::extent_of(write); }
  [[nodiscard]] LF_FN lf::ForwardedAccess<lf::PerThreadWrite<uint8_t>> forwarded_access(
      lf::Position at) const {
    return {&write, {at.x, extent().height - 1 - at.y, at.z}};
  }
  LF_FN void exec(lf::Position at, uint8_t value) const { write.exec(forwarded_access(at).position, value); }
};

struct Squares {
  static constexpr int kCodeBits = 4;
  static constexpr int kZero = 3;
  static constexpr bool kLaneByLane = true;
  std::array<float, 16> table{0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121, 144, 169, 196, 225};

  [[nodiscard]] LF_FN float exec(int32_t code) const { return table[code]; }
};

struct SignedBytes {
  static constexpr int kCodeBits = 8;

  [[nodiscard]] LF_FN auto exec(auto code) const { return (code ^ 128) - 128; }
};

struct Reciprocal {
  [[nodiscard]] LF_FN auto exec(auto stored) const { return 0x1p-30F / stored; }
};

}  // namespace

template <class Stream>
void GemmKernels<Stream>::difference(Stream stream, const lf::GroupedGemm<lf::bf16>& gemm,
                                     const Out<float>& out) {
  lf::execute_grouped_gemm(stream, gemm, Difference{2}, lf::PerThreadWrite{out});
}

template <class Stream>
void GemmKernels<Stream>::remainders(Stream stream, lf::TF fusion, const lf::GroupedGemm<float>& gemm,
                                     const Out<uint8_t>& out) {
  with_fusion(fusion, [&](auto constant) {
    lf::execute_grouped_gemm<constant.value>(stream, gemm, lf::chain(Remainder{}, lf::Cast<uint8_t>{}),
                                             UpsideDown{{out}});
  });
}

template <class Stream>
template <class Gemm>
void GemmKernels<Stream>::with_reads(Stream stream, const Gemm& gemm, const EpilogueViews& views,
                                     bool negates) {
  const auto run = [&](const auto&... steps) {
    if constexpr (requires { gemm.sizes; }) {
      lf::execute_grouped_gemm(stream, gemm, steps...);
    } else {
      lf::execute_gemm(stream, gemm, steps...);
    }
  };
  run(lf::PerRow{lf::PerThreadRead{views.scale}}, lf::Mul{}, lf::PerGroup{lf::PerThreadRead{views.bias}},
      lf::Add{}, lf::PerThreadRead{views.residual}.then(lf::Mul{2.0F}), lf::Add{},
      lf::Choice(negates ? 1 : 0, lf::Add{0.0F}, lf::Mul{-1.0F}),
      lf::Optional{lf::PerThreadWrite{views.unrounded}, views.unrounded.data() != nullptr},
      lf::Cast<lf::fp16>{}, lf::PerThreadWrite{views.out});
}

template <class Stream>
void GemmKernels<Stream>::own_format(Stream stream, const lf::View<const lf::bf16>& rows,
                                     const lf::ConstAnyView& codes, const lf::ConstAnyView& scales,
                                     const Out<float>& out) {
  lf::execute_gemm(stream, lf::Gemm{rows, lf::quantized_read<64, 2>(codes, Squares{}, scales)},
                   lf::PerThreadWrite{out});
}

template <class Stream>
void GemmKernels<Stream>::own_format(Stream stream, const lf::View<const lf::fp16>& rows,
                                     const lf::ConstAnyView& codes, const lf::ConstAnyView& scales,
                                     const Out<float>& out) {
  lf::execute_gemm(stream,
                   lf::Gemm{rows, lf::quantized_read<64, 2>(codes, SignedBytes{}, scales, Reciprocal{})},
                   lf::PerThreadWrite{out});
}

template struct GemmKernels<lf::Stream>;
template void GemmKernels<lf::Stream>::with_reads(lf::Stream, const lf::Gemm<lf::bf16>&, const EpilogueViews&,
                                                  bool);
template void GemmKernels<lf::Stream>::with_reads(lf::Stream, const lf::GroupedGemm<lf::bf16>&,
                                                  const EpilogueViews&, bool);
