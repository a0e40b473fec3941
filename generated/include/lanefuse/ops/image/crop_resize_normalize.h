// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/image/box.h>
#include <lanefuse/ops/image/options.h>

namespace lanefuse {

/// out[b, c] = (box b of channel c, resized bilinearly − mean[c]) / stddev[c]. A box must lie inside the
/// image and not be empty.
struct CropResizeNormalizeArgs {
  /// [height, width, 3], in u8
  ConstAnyView image{};
  /// each one's x, y, width and height, in host memory
  std::span<const Box> boxes{};
  /// [boxes, 3, new height, new width], in f32, f16 or bf16
  AnyView out{};
  /// in the image's units, 0 to 255
  std::array<float, 3> mean = {0.0F, 0.0F, 0.0F};
  /// in the same units
  std::array<float, 3> stddev = {1.0F, 1.0F, 1.0F};
};

void crop_resize_normalize(CpuStream stream, const CropResizeNormalizeArgs& args);
void crop_resize_normalize(CudaStream stream, const CropResizeNormalizeArgs& args);

template <>
struct detail::Signature<CropResizeNormalizeArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.image, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.boxes, args.mean, args.stddev);
  }
  static void call(auto stream, const CropResizeNormalizeArgs& args) { crop_resize_normalize(stream, args); }
};

}  // namespace lanefuse
