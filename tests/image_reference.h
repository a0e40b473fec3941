#pragma once

#include <functional>
#include <span>

#include <lanefuse/ops/image/box.h>

#include "reference.h"

// Images in float64, and the plainest code for what happens to them.

namespace reference {

struct Image {
  int64_t width;
  int64_t height;
  int channels;
  Values values;  // Interleaved.

  [[nodiscard]] double at(int64_t x, int64_t y, int c) const {
    return values.at((y * width + x) * channels + c);
  }
  [[nodiscard]] bool contains(int64_t x, int64_t y) const {
    return x >= 0 && x < width && y >= 0 && y < height;
  }
};

inline Image draw(int64_t width, int64_t height, int channels,
                  const std::function<double(int64_t, int64_t, int)>& value) {
  Image image{width, height, channels, {}};
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      for (int c = 0; c < channels; ++c) image.values.push_back(value(x, y, c));
    }
  }
  return image;
}

/// What lies outside the image is `fill`.
inline Image crop(const Image& image, const lanefuse::Box& box, double fill = 0) {
  return draw(box.width, box.height, image.channels, [&](int64_t x, int64_t y, int c) {
    return image.contains(box.x + x, box.y + y) ? image.at(box.x + x, box.y + y, c) : fill;
  });
}

/// What lies outside the image repeats or reflects it.
inline Image crop_extended(const Image& image, const lanefuse::Box& box, bool reflect) {
  const auto inside = [&](int64_t i, int64_t size) {
    while (reflect && size > 1 && (i < 0 || i >= size)) i = i < 0 ? -i : 2 * (size - 1) - i;
    return std::clamp<int64_t>(i, 0, size - 1);
  };
  return draw(box.width, box.height, image.channels, [&](int64_t x, int64_t y, int c) {
    return image.at(inside(box.x + x, image.width), inside(box.y + y, image.height), c);
  });
}

inline Image resize_nearest(const Image& image, int64_t width, int64_t height) {
  return draw(width, height, image.channels, [&](int64_t x, int64_t y, int c) {
    return image.at((2 * x + 1) * image.width / (2 * width), (2 * y + 1) * image.height / (2 * height), c);
  });
}

inline Image resize_bilinear(const Image& image, int64_t width, int64_t height) {
  const auto sample = [](int64_t i, int64_t in, int64_t out, const auto& value) {
    const auto size = static_cast<double>(in);
    const double centre =
        std::clamp((static_cast<double>(i) + 0.5) * size / static_cast<double>(out) - 0.5, 0.0, size - 1);
    const auto first = static_cast<int64_t>(centre);
    return std::lerp(value(first), value(std::min(first + 1, in - 1)), centre - std::floor(centre));
  };
  return draw(width, height, image.channels, [&](int64_t x, int64_t y, int c) {
    return sample(y, image.height, height, [&](int64_t row) {
      return sample(x, image.width, width, [&](int64_t column) { return image.at(column, row, c); });
    });
  });
}

inline Values planar(const Image& image) {
  return draw(image.width * image.height, image.channels, 1,
              [&](int64_t pixel, int64_t c, int /*one*/) { return image.values[pixel * image.channels + c]; })
      .values;
}

inline void append(Values& all, const Values& more) { all.insert(all.end(), more.begin(), more.end()); }

inline Image normalize(const Image& image, const std::array<float, 3>& mean,
                       const std::array<float, 3>& stddev) {
  return draw(image.width, image.height, 3,
              [&](int64_t x, int64_t y, int c) { return (image.at(x, y, c) - mean[c]) / stddev[c]; });
}

inline Values crop_resize_normalize(const Image& image, std::span<const lanefuse::Box> boxes, int64_t width,
                                    int64_t height, const std::array<float, 3>& mean,
                                    const std::array<float, 3>& stddev) {
  Values all;
  for (const lanefuse::Box& box : boxes)
    append(all, planar(normalize(resize_bilinear(crop(image, box), width, height), mean, stddev)));
  return all;
}

}  // namespace reference
