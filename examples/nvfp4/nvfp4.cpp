// A format of weights that lanefuse doesn't ship.

#include <lanefuse/gemm_kernel.h>

#include "nvfp4.h"

void nvfp4_linear(lf::Stream stream, lf::View<const lf::bf16> x, lf::View<const uint8_t> codes,
                  lf::View<const lf::e4m3> scales, float factor, lf::View<lf::bf16> out) {
  const auto weights = lf::quantized_read<16>(codes, lf::E2m1{}, scales, lf::Mul{factor});
  lf::execute_gemm(stream, lf::Gemm{x, weights}, lf::Cast<lf::bf16>{}, lf::PerThreadWrite{out});
}
