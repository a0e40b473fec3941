#include <cmath>
#include <cstdio>

#include <lanefuse/core/data/buffer.h>
#include <lanefuse/ops/image/crop_resize_normalize.h>

#include "preprocess.h"

// Prepares a camera frame for a detector, and what that found for a classifier. Each is one pass.

namespace {

constexpr int64_t kWidth = 1280;
constexpr int64_t kHeight = 720;
constexpr int64_t kPitch = 4096;  // Bytes from row to row, as a video decoder might leave them.

/// Blue, with a red square in the middle.
std::vector<uint8_t> draw_frame() {
  std::vector<uint8_t> bytes(kHeight * kPitch);
  for (int64_t y = 0; y < kHeight; ++y) {
    for (int64_t x = 0; x < kWidth; ++x) {
      const bool in_square = std::abs(x - kWidth / 2) < 100 && std::abs(y - kHeight / 2) < 100;
      bytes[y * kPitch + 3 * x + (in_square ? 2 : 0)] = 255;
    }
  }
  return bytes;
}

bool report(const char* what, float value, float expected) {
  std::printf("  %-32s %6.3f (expected %.3f)\n", what, value, expected);
  return std::abs(value - expected) < 1e-3F;
}

bool run(auto stream) {
  std::printf("%s\n", lf::hardware_name(stream).c_str());
  const lf::Buffer<uint8_t> memory(stream, {kHeight * kPitch}, draw_frame());
  const lf::View<const uint8_t> frame(memory.data(), {kHeight, kWidth, 3}, {kPitch, 3, 1}, stream.device());

  const lf::Buffer<lf::fp16> detector_input(stream, {1, 3, 640, 640});
  letterbox(stream, lf::as_pixels<3>(frame), detector_input);

  const std::array found{lf::Box{560, 280, 160, 160}, lf::Box{0, 0, 300, 200}};
  const lf::Buffer<float> classifier_input(stream, {2, 3, 224, 224});
  // Flipping the output's channels turns BGR into RGB. The statistics are in the image's order.
  lf::crop_resize_normalize(stream, {.image = frame,
                                     .boxes = found,
                                     .out = classifier_input.flip(1),
                                     .mean = {103.53F, 116.28F, 123.675F},
                                     .stddev = {57.375F, 57.12F, 58.395F}});

  const std::vector<lf::fp16> boxed = detector_input.to_vector(stream);
  const std::vector<float> crops = classifier_input.to_vector(stream);
  return report("red of the bar above the frame", static_cast<float>(boxed[0]), 114.0F / 255) &&
         report("red in the middle", static_cast<float>(boxed[320 * 640 + 320]), 1) &&
         report("red of the first crop", crops[0], (255 - 123.675F) / 58.395F);
}

}  // namespace

/// Runs on the GPU if there is one, or else on the CPU.
int main() try {
#if LANEFUSE_HAS_CUDA
  if (lf::cuda_device_count() > 0) return run(lf::CudaStream{}) ? 0 : 1;
#endif
#if LANEFUSE_HAS_CPU
  return run(lf::CpuStream{}) ? 0 : 1;
#else
  std::puts("skipped: no GPU was found");
  return 77;
#endif
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
