#include <lanefuse/kernel.h>

// A user's chains, for expect_wide_accesses.cmake.

namespace lf = lanefuse;

void scale(lf::Stream stream, const lf::View<const float>& x, const lf::View<lf::bf16>& out) {
  lf::execute_operations(stream, lf::PerThreadRead{x}, lf::Mul{2.0F}, lf::Cast<lf::bf16>{},
                         lf::PerThreadWrite{out});
}

void to_float(lf::Stream stream, const lf::View<lf::Pixel<uint8_t, 3>>& x,
              const lf::View<lf::Pixel<float, 3>>& out) {
  lf::execute_operations(stream, lf::TensorRead{x}.then(lf::Cast<float>{}, lf::TensorWrite{out}));
}
