#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <span>

#include <lanefuse/core/annotation.h>

namespace lanefuse {

namespace detail {
inline constexpr int kMaxRank = 8;
}

/// Sizes or strides, outermost first.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<int64_t> values) : Dims(std::span(values.begin(), values.size())) {}
  explicit Dims(std::span<const int64_t> values);

  [[nodiscard]] LF_FN int rank() const { return rank_; }
  LF_FN int64_t operator[](int dim) const { return values_[static_cast<size_t>(dim)]; }
  int64_t& operator[](int dim) { return values_[static_cast<size_t>(dim)]; }
  [[nodiscard]] const int64_t* begin() const { return values_.data(); }
  [[nodiscard]] const int64_t* end() const { return values_.data() + rank_; }
  bool operator==(const Dims&) const = default;

 private:
  std::array<int64_t, detail::kMaxRank> values_{};
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Dims& dims);

/// An element as kernels see it: x is the last dimension, y the one before, and the plane z counts through
/// all the others.
struct Position {
  int64_t x = 0;
  int64_t y = 0;
  int64_t z = 0;
};

/// How far x, y and z go.
struct Extent {
  int64_t width = 1;
  int64_t height = 1;
  int64_t depth = 1;

  [[nodiscard]] LF_FN int64_t rows() const { return height * depth; }
  [[nodiscard]] LF_FN int64_t elements() const { return width * rows(); }
  bool operator==(const Extent&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Extent& extent);

namespace detail {

/// What keeps these sizes from being a shape, as the end of a message; or null.
const char* fault_of(std::span<const int64_t> sizes);

/// With one more dimension at the end.
Dims with_last(const Dims& dims, int64_t last);

/// The strides of x, y and z. A y or z of extent 1 has stride 0, so that it broadcasts.
struct Pitches {
  int64_t x = 1;
  int64_t y = 0;
  int64_t z = 0;
};

/// A shape and its strides. Each element is `channels` neighbouring units, and strides count those units.
class Layout {
 public:
  Layout() = default;
  explicit Layout(const Dims& shape, int channels = 1);
  Layout(const Dims& shape, const Dims& strides, int channels = 1);

  [[nodiscard]] const Dims& shape() const { return shape_; }
  [[nodiscard]] const Dims& strides() const { return strides_; }
  [[nodiscard]] int channels() const { return channels_; }
  [[nodiscard]] LF_FN Extent extent() const { return extent_; }
  [[nodiscard]] LF_FN Pitches pitches() const { return pitches_; }
  /// Whether one pitch steps through all planes, as it does up to rank 3.
  [[nodiscard]] bool has_plane_pitch() const { return has_plane_pitch_; }
  [[nodiscard]] bool is_dense() const;

  [[nodiscard]] LF_FN int64_t offset(Position at) const {
    return at.x * pitches_.x + at.y * pitches_.y +
           (at.z == 0 || has_plane_pitch_ ? at.z * pitches_.z : plane_offset(at.z));
  }

  /// Resolves a negative `dim`, and refuses one out of range in the name of `op`.
  [[nodiscard]] int checked_dim(const char* op, int dim) const;
  [[nodiscard]] Layout transposed(int a, int b) const;
  [[nodiscard]] bool broadcasts_to(const Dims& shape) const;
  [[nodiscard]] Layout broadcast_to(const Dims& shape) const;
  /// Dimensions `dim` and `dim + 1` as one, if one stride steps through both.
  [[nodiscard]] std::optional<Layout> merged(int dim) const;
  /// The same elements in the same order, if strides can step through them in this shape.
  [[nodiscard]] std::optional<Layout> reshaped(const Dims& shape) const;
  /// As View::reshape.
  [[nodiscard]] Layout reshape(Dims shape) const;
  /// The last dimension as the channels of pixels, and the reverse.
  [[nodiscard]] Layout as_pixels(int channels) const;
  [[nodiscard]] Layout with_channel_dim() const;
  /// These two return the offset of the new first element.
  int64_t slice(int dim, int64_t begin, int64_t end);
  int64_t flip(int dim);

 private:
  // nvcc would unroll a counted loop, and the registers for that would be taken from every kernel.
  [[nodiscard, gnu::pure]] LANEFUSE_DETAIL_RARE_FN int64_t plane_offset(int64_t z) const {
    int64_t offset = 0;
    for (int dim = shape_.rank() - 3; z > 0 && dim >= 0; --dim) {
      const int64_t outer = z / shape_[dim];
      offset += (z - outer * shape_[dim]) * strides_[dim];
      z = outer;
    }
    return offset;
  }

  Extent extent_;
  Pitches pitches_;
  bool has_plane_pitch_ = true;
  int channels_ = 1;
  Dims shape_;
  Dims strides_;
};

struct ViewAccess {
  template <class View>
  static LF_FN auto layout(View& view) -> decltype((view.layout_)) {
    return view.layout_;
  }
};

/// Of a View or an AnyView.
template <class View>
LF_FN auto layout_of(View&& view) -> decltype(ViewAccess::layout(view)) {
  return ViewAccess::layout(view);
}

}  // namespace detail
}  // namespace lanefuse
