#pragma once

#include <lanefuse/core/data/layout.h>
#include <lanefuse/core/error.h>

namespace lanefuse {

/// A rectangle of pixels, from its top left corner.
struct Box {
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 0;
  int64_t height = 0;
};

inline std::ostream& operator<<(std::ostream& out, const Box& box) {
  return out << "(x " << box.x << ", y " << box.y << ", width " << box.width << ", height " << box.height
             << ')';
}

namespace detail {

inline bool lies_in(const Box& box, const Extent& image) {
  return box.x >= 0 && box.y >= 0 && box.width >= 0 && box.height >= 0 && box.width <= image.width - box.x &&
         box.height <= image.height - box.y;
}

}  // namespace detail
}  // namespace lanefuse
