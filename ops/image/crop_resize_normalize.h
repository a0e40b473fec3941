#pragma once

#include <span>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/ops/image/box.h>

namespace lanefuse {

/// out[n, c] = (box n of channel c, resized bilinearly - mean[c]) / stddev[c].
struct CropResizeNormalizeArgs {
  ConstAnyView image{};          ///< u8, of shape [height, width, 3]
  std::span<const Box> boxes{};  ///< N of them, in host memory, each inside the image and not empty
  AnyView out{};                 ///< f32, f16 or bf16, of shape [N, 3, new height, new width]
  std::array<float, 3> mean{0.0F, 0.0F, 0.0F};    ///< in the image's units, 0 to 255
  std::array<float, 3> stddev{1.0F, 1.0F, 1.0F};  ///< likewise
};

void crop_resize_normalize(CpuStream stream, const CropResizeNormalizeArgs& args);
void crop_resize_normalize(CudaStream stream, const CropResizeNormalizeArgs& args);

}  // namespace lanefuse
