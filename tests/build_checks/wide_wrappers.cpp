#include <lanefuse/kernel.h>

// For expect_wide_accesses.cmake. Each kernel reads and writes through wrappers alone, so a 128-bit access of
// either kind can only have come through them.

namespace lf = lanefuse;
using Rgb = lf::Pixel<float, 3>;

void wrap(lf::Stream stream, const lf::View<float>& x, const lf::View<lf::e4m3>& codes) {
  const lf::PerThreadRead read{x};
  const lf::BatchWrite batch{std::array{lf::PerThreadWrite{x}}};
  const lf::CircularTensorWrite circle{x, 1};
  const lf::BatchRead chains{std::array{read.then(lf::Relu{})}};
  lf::execute_operations(stream, lf::CircularBatchRead{chains, 1}, lf::CircularBatchWrite{batch, 1});
  lf::execute_operations(stream, lf::CircularTensorRead{x, 1}, lf::Crop{}, lf::Border{{}, 0}, batch);
  lf::execute_operations(stream, lf::TensorPack<Rgb>{x}, lf::TensorSplit<Rgb>{x});
  lf::execute_operations(stream, lf::Fp8TokenDequantRead{codes, x}, circle);
}
