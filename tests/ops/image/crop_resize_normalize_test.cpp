#include "../../../fixtures/reference/image.h"
#include "../../shipped_ops.h"

namespace {

using Args = lf::CropResizeNormalizeArgs;

constexpr std::array kMean{123.675F, 116.28F, 103.53F};
constexpr std::array kStddev{58.395F, 57.12F, 57.375F};

lf::View<const uint8_t> random_image(Trial& trial, const lf::Dims& shape, Placement placement = {}) {
  return trial.input(shape, random_values<uint8_t>(count_of(shape), 1, 255), placement);
}

template <class T>
void expect_crops(Trial& trial, const lf::View<const uint8_t>& image, const std::vector<lf::Box>& boxes,
                  const lf::View<T>& out) {
  run_op(trial, Args{.image = image, .boxes = boxes, .out = out, .mean = kMean, .stddev = kStddev});
  const reference::Image pixels{image.shape()[1], image.shape()[0], 3, to_doubles(trial.values(image))};
  trial.expect_close(out, reference::crop_resize_normalize(pixels, boxes, out.extent().width,
                                                           out.extent().height, kMean, kStddev));
}

const std::vector<lf::Box> kBoxes{{0, 0, 90, 40}, {89, 39, 1, 1}, {7, 3, 2, 30}, {41, 11, 49, 29}};

LANEFUSE_TEST(CropResizeNormalize, EveryTypeAndOutputPlacement) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t width : {7, 64, 299}) {
      for (const Placement placement : kPlacements) {
        compare(backend, [&](Trial& trial) {
          const auto image = random_image(trial, {40, 90, 3});
          expect_crops(trial, image, kBoxes, trial.output<T>({4, 3, 5, width}, placement));
        });
      }
    }
  });
}

LANEFUSE_TEST(CropResizeNormalize, AnyImageLayout) {
  compare(backend, [&](Trial& trial) {
    const auto rows = random_image(trial, {40, 270}, {.misalignment = 1, .row_padding = 2});
    const lf::View<const uint8_t> pitched(rows.data(), {40, 90, 3}, {272, 3, 1}, rows.device());
    const auto rgba = random_image(trial, {40, 90, 4});
    const auto planar = random_image(trial, {3, 40, 90});
    for (const auto& image : {pitched, pitched.flip(2), pitched.flip(1), rgba.slice(2, 0, 3),
                              planar.transpose(0, 1).transpose(1, 2)})
      expect_crops(trial, image, kBoxes, trial.output<float>({4, 3, 9, 24}));
    const auto channels_last = trial.output<float>({4, 9, 24, 3});
    expect_crops(trial, pitched, kBoxes, channels_last.transpose(2, 3).transpose(1, 2));
  });
}

LANEFUSE_TEST(CropResizeNormalize, AnyNumberOfBoxes) {
  for (const int64_t count : {0, 1, 64, 150}) {
    std::vector<lf::Box> boxes;
    boxes.reserve(count);
    for (int64_t i = 0; i < count; ++i) boxes.push_back({i % 50, i % 7, 5 + i % 31, 3 + i % 29});
    compare(backend, [&](Trial& trial) {
      const auto image = random_image(trial, {40, 90, 3});
      expect_crops(trial, image, boxes, trial.output<float>({count, 3, 8, 16}));
    });
  }
}

LANEFUSE_TEST(CropResizeNormalize, TakesAViewOfPixels) {
  compare(backend, [&](Trial& trial) {
    const auto image = trial.input<lf::Pixel<uint8_t, 3>>({1, 2}, {{0, 10, 20}, {4, 10, 60}});
    const std::array boxes{lf::Box{0, 0, 2, 1}};
    const auto out = trial.output<float>({1, 3, 1, 4});
    run_op(trial, Args{.image = image, .boxes = boxes, .out = out, .mean = {0, 10, 20}, .stddev = {1, 1, 2}});
    trial.expect_equal(out, {0, 1, 3, 4, 0, 0, 0, 0, 0, 5, 15, 20});
  });
}

LANEFUSE_TEST(CropResizeNormalize, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto image = random_image(trial, {40, 90, 3});
    const auto out = untouchable<float>(trial, {70, 3, 4, 4});
    std::vector<lf::Box> boxes(70, {0, 0, 8, 8});
    const auto refuses = [&](const auto& spoil, const std::string& text) {
      expect_op_refusal(trial, Args{.image = image, .boxes = boxes, .out = out}, spoil,
                        "crop_resize_normalize: " + text);
    };
    refuses([&](Args& a) { a.image = {}; }, "image is required");
    refuses([&](Args& a) { a.image = out; }, "image must have dtype u8, but has f32");
    refuses([&](Args& a) { a.image = image.slice(2, 0, 2); },
            "image must have shape [40, 90, 3], but has [40, 90, 2]");
    refuses([&](Args& a) { a.out = out.slice(0, 0, 69); },
            "out must have shape [70, 3, 4, 4], but has [69, 3, 4, 4]");
    refuses([&](Args& a) { a.stddev[1] = 0; }, "stddev[1] must be positive and finite, but is 0");
    refuses([&](Args& a) { a.mean[2] = INFINITY; }, "mean[2] must be finite, but is inf");
    // The last box is in a later launch than the first.
    refuses([&](Args&) { boxes.back() = {83, 0, 8, 8}; },
            "boxes[69] must be inside the image of shape [40, 90, 3] and not empty, but is (x 83, y 0, width "
            "8, height 8)");
    refuses([&](Args&) { boxes.back() = {0, 0, 8, 0}; }, "boxes[69] must be inside");
  });
}

}  // namespace
