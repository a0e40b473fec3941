#include <lanefuse/kernel.h>

#include "preprocess.h"

void letterbox(lf::Stream stream, lf::View<const Bgr> frame, lf::View<lf::fp16> input) {
  const lf::Extent size = input.extent();
  const auto rgb = lf::PerThreadRead{frame}
                       .then(lf::Resize{size.width, size.height}.keep_aspect(114))
                       .then(lf::Reorder<2, 1, 0>{})
                       .then(lf::Mul{1.0F / 255});
  lf::execute_operations(stream, rgb, lf::Cast<lf::fp16>{}, lf::TensorSplit<lf::Pixel<lf::fp16, 3>>{input});
}
