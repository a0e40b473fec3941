#pragma once

#include <lanefuse/core/execution_model/execute_operations.h>
#include <lanefuse/ops/elementwise/arithmetic.h>
#include <lanefuse/ops/image/crop.h>
#include <lanefuse/ops/image/crop_resize_normalize.h>
#include <lanefuse/ops/image/resize.h>
#include <lanefuse/ops/memory/batch.h>
#include <lanefuse/ops/memory/tensor.h>

namespace lanefuse::detail {

template <AnyStream Stream>
void check(Stream stream, const CropResizeNormalizeArgs& args) {
  constexpr const char* kOp = "crop_resize_normalize";
  check_dtype(kOp, "image", args.image, {DType::u8});
  check_rank(kOp, "image", args.image, 3, "[height, width, 3]");
  const Extent image{args.image.shape()[1], args.image.shape()[0]};
  check_view(kOp, "image", args.image, {image.height, image.width, 3}, {DType::u8});
  FloatTypes::check(kOp, "out", args.out);
  check_rank(kOp, "out", args.out, 4, "[boxes, 3, height, width]");
  const Extent out = args.out.extent();
  check_view(kOp, "out", args.out, {std::ssize(args.boxes), 3, out.height, out.width}, {args.out.dtype()});
  for (const Box& box : args.boxes) {
    if (!lies_in(box, image) || box.width == 0 || box.height == 0) {
      refuse(kOp, "boxes[", &box - args.boxes.data(), "] must be inside the image of shape ",
             args.image.shape(), " and not empty, but is ", box);
    }
    check_sampled_sizes(kOp, {box.width, box.height}, out.width, out.height);
  }
  for (size_t c = 0; c < 3; ++c) {
    if (!std::isfinite(args.mean[c])) refuse(kOp, "mean[", c, "] must be finite, but is ", args.mean[c]);
    if (!std::isnormal(args.stddev[c]) || args.stddev[c] < 0)
      refuse(kOp, "stddev[", c, "] must be positive and finite, but is ", args.stddev[c]);
  }
  check_memory(kOp, stream, {{{"image"}, args.image}, {{"out"}, args.out}});
}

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

template <TF kFusion, AnyStream Stream>
void run(Stream stream, const CropResizeNormalizeArgs& args) {
  check(stream, args);
  const View<const uint8_t> image = args.image.as<uint8_t>();
  FloatTypes::dispatch(args.out.dtype(), [&]<class T>(T) {
    if (image.strides()[2] == 1)
      return crop_all<kFusion>(stream, args, PerThreadRead{as_pixels<3>(image)}, args.out.as<T>());
    crop_all<kFusion>(stream, args, TensorPack<Pixel<uint8_t, 3>>(image.transpose(0, 2).transpose(1, 2)),
                      args.out.as<T>());
  });
}

}  // namespace lanefuse::detail
