#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/ops/elementwise/arithmetic.h>
#include <lanefuse/ops/image/crop.h>
#include <lanefuse/ops/image/crop_resize_normalize.h>
#include <lanefuse/ops/image/resize.h>
#include <lanefuse/ops/memory/batch.h>
#include <lanefuse/ops/memory/tensor.h>

namespace lanefuse::detail {

template <TF kFusion, AnyStream Stream, class Image, class T>
void crop_all(Stream stream, const CropResizeNormalizeArgs& args, const Image& image, const View<T>& out) {
  constexpr int64_t kBoxesPerLaunch = 64;
  const auto& [mean, stddev] = std::tie(args.mean, args.stddev);
  const Resize resize{out.extent().width, out.extent().height};
  using Plane = decltype(resize.over(Crop{}.over(image)));
  for (int64_t first = 0; first < std::ssize(args.boxes); first += kBoxesPerLaunch) {
    const int64_t count = std::min(kBoxesPerLaunch, std::ssize(args.boxes) - first);
    const BatchRead<Plane, kBoxesPerLaunch> boxes(count, count, [&](int64_t z) {
      return resize.over(Crop{args.boxes[static_cast<size_t>(first + z)]}.over(image));
    });
    execute_operations<kFusion>(stream, boxes, Sub{Pixel{mean[0], mean[1], mean[2]}},
                                Mul{1.0F / Pixel{stddev[0], stddev[1], stddev[2]}}, Cast<T>{},
                                TensorSplit<Pixel<T, 3>>(out.slice(0, first, first + count)));
  }
}

template <>
struct Definition<CropResizeNormalizeArgs> {
  static void check(const CropResizeNormalizeArgs& args) {
    const char* const op = name_of(args);
    const Extent image{args.image.shape()[1], args.image.shape()[0]};
    const Extent out = args.out.extent();
    for (const Box& box : args.boxes) {
      if (!lies_in(box, image) || box.width == 0 || box.height == 0) {
        refuse(op, "boxes[", &box - args.boxes.data(), "] must be inside the image of shape ",
               args.image.shape(), " and not empty, but is ", box);
      }
      check_sampled_sizes(op, {box.width, box.height}, out.width, out.height);
    }
    for (size_t c = 0; c < 3; ++c) {
      if (!std::isfinite(args.mean[c])) refuse(op, "mean[", c, "] must be finite, but is ", args.mean[c]);
      if (!std::isnormal(args.stddev[c]) || args.stddev[c] < 0)
        refuse(op, "stddev[", c, "] must be positive and finite, but is ", args.stddev[c]);
    }
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const CropResizeNormalizeArgs& args) {
    const View<const uint8_t> image = args.image.as<uint8_t>();
    if (image.strides()[2] == 1)
      return crop_all<kFusion>(stream, args, PerThreadRead{as_pixels<3>(image)}, args.out.as<T>());
    crop_all<kFusion>(stream, args, TensorPack<Pixel<uint8_t, 3>>(image.transpose(0, 2).transpose(1, 2)),
                      args.out.as<T>());
  }
};

}  // namespace lanefuse::detail
