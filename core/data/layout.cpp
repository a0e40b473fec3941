#include <algorithm>
#include <cmath>
#include <ostream>

#include <lanefuse/core/data/layout.h>
#include <lanefuse/core/error.h>

namespace lanefuse {

Dims::Dims(std::span<const int64_t> values) : rank_(static_cast<int>(values.size())) {
  if (values.size() > detail::kMaxRank) {
    detail::refuse("Dims", "at most ", detail::kMaxRank, " dimensions are supported, but ", values.size(),
                   " were given");
  }
  std::ranges::copy(values, values_.begin());
}

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '[';
  for (int dim = 0; dim < dims.rank(); ++dim) out << (dim == 0 ? "" : ", ") << dims[dim];
  return out << ']';
}

std::ostream& operator<<(std::ostream& out, const Extent& extent) {
  return out << "(width " << extent.width << ", height " << extent.height << ", depth " << extent.depth
             << ')';
}

namespace detail {
namespace {

// Leaves room to scale an offset by the element size, and to add two, in 64 bits.
constexpr double kMaxElements = 0x1p56;

void check_shape(const Dims& shape) {
  if (const char* const fault = fault_of(shape)) refuse("View", "shape ", shape, fault);
}

void check_strides(const Dims& shape, const Dims& strides) {
  if (strides.rank() != shape.rank())
    refuse("View", "shape ", shape, " and strides ", strides, " differ in rank");
  double span = 0;
  for (int dim = 0; dim < shape.rank(); ++dim) {
    span += std::abs(static_cast<double>(strides[dim]) * static_cast<double>(shape[dim] - 1));
  }
  if (span > kMaxElements)
    refuse("View", "shape ", shape, " with strides ", strides, " spans more than 2^56 elements");
}

Dims dense_strides(const Dims& shape, int channels) {
  check_shape(shape);
  Dims strides = shape;
  int64_t stride = channels;
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    strides[dim] = stride;
    stride *= shape[dim];
  }
  return strides;
}

Dims without(Dims dims, int dim) {
  for (; dim + 1 < dims.rank(); ++dim) dims[dim] = dims[dim + 1];
  return Dims(std::span(dims.begin(), dims.end() - 1));
}

}  // namespace

Dims with_last(const Dims& dims, int64_t last) {
  std::array<int64_t, kMaxRank + 1> values{};
  *std::ranges::copy(dims, values.begin()).out = last;
  return Dims(std::span(values).first(static_cast<size_t>(dims.rank()) + 1));
}

const char* fault_of(std::span<const int64_t> sizes) {
  double elements = 1;
  for (const int64_t size : sizes) {
    if (size < 0) return " has a negative size";
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  return elements > kMaxElements ? " has more than 2^56 elements" : nullptr;
}

Layout::Layout(const Dims& shape, int channels) : Layout(shape, dense_strides(shape, channels), channels) {}

Layout::Layout(const Dims& shape, const Dims& strides, int channels)
    : pitches_{channels}, channels_(channels), shape_(shape), strides_(strides) {
  check_shape(shape);
  check_strides(shape, strides);
  const int last = shape.rank() - 1;
  for (int dim = last; dim >= 0; --dim) {
    if (shape[dim] == 1) continue;
    if (dim == last) {
      extent_.width = shape[dim];
      pitches_.x = strides[dim];
    } else if (dim == last - 1) {
      extent_.height = shape[dim];
      pitches_.y = strides[dim];
    } else {
      if (extent_.depth == 1) pitches_.z = strides[dim];
      has_plane_pitch_ = has_plane_pitch_ && strides[dim] == pitches_.z * extent_.depth;
      extent_.depth *= shape[dim];
    }
  }
}

bool Layout::is_dense() const {
  const int64_t row = extent_.width * channels_;
  return has_plane_pitch_ && pitches_.x == channels_ && (extent_.height == 1 || pitches_.y == row) &&
         (extent_.depth == 1 || pitches_.z == row * extent_.height);
}

int Layout::checked_dim(const char* op, int dim) const {
  const int rank = shape_.rank();
  if (dim < -rank || dim >= rank) refuse(op, "dim ", dim, " is out of range for shape ", shape_);
  return dim < 0 ? dim + rank : dim;
}

Layout Layout::transposed(int a, int b) const {
  a = checked_dim("transpose", a);
  b = checked_dim("transpose", b);
  Dims shape = shape_;
  Dims strides = strides_;
  std::swap(shape[a], shape[b]);
  std::swap(strides[a], strides[b]);
  return {shape, strides, channels_};
}

bool Layout::broadcasts_to(const Dims& shape) const {
  return shape.rank() >= shape_.rank() &&
         std::equal(shape_.begin(), shape_.end(), shape.end() - shape_.rank(),
                    [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; });
}

Layout Layout::broadcast_to(const Dims& shape) const {
  if (!broadcasts_to(shape)) refuse("broadcast_to", "shape ", shape_, " does not broadcast to ", shape);
  const int added = shape.rank() - shape_.rank();
  Dims strides = shape;
  for (int dim = 0; dim < shape.rank(); ++dim)
    strides[dim] = dim < added || shape_[dim - added] == 1 ? 0 : strides_[dim - added];
  return {shape, strides, channels_};
}

std::optional<Layout> Layout::merged(int dim) const {
  const bool single = shape_[dim + 1] == 1;
  if (!single && shape_[dim] != 1 && strides_[dim] != shape_[dim + 1] * strides_[dim + 1])
    return std::nullopt;
  Dims shape = without(shape_, dim);
  shape[dim] *= shape_[dim];
  return Layout(shape, without(strides_, single ? dim + 1 : dim), channels_);
}

std::optional<Layout> Layout::reshaped(const Dims& shape) const {
  const Layout dense(shape, channels_);
  if (extent_.elements() <= 1) return dense;
  Dims strides = shape;
  int old_dim = shape_.rank();
  int64_t stride = channels_;
  int64_t left = 1;  // Of the old dimensions that `stride` steps through.
  for (int dim = shape.rank() - 1; dim >= 0; --dim) {
    while (left % shape[dim] != 0) {
      if (shape_[--old_dim] == 1) continue;
      if (left == 1) stride = strides_[old_dim];
      if (strides_[old_dim] != stride * left) return std::nullopt;
      left *= shape_[old_dim];
    }
    strides[dim] = stride;
    stride *= shape[dim];
    left /= shape[dim];
  }
  return Layout(shape, strides, channels_);
}

Layout Layout::reshape(Dims shape) const {
  const Dims asked = shape;
  if (const auto open = static_cast<int>(std::ranges::find(asked, -1) - asked.begin()); open < shape.rank()) {
    shape[open] = 1;
    if (fault_of(shape) == nullptr)
      shape[open] = extent_.elements() / std::max<int64_t>(1, Layout(shape).extent().elements());
  }
  if (fault_of(shape) != nullptr || Layout(shape).extent().elements() != extent_.elements())
    refuse("reshape", "shape ", asked, " does not hold the ", extent_.elements(), " elements of ", shape_);
  const std::optional<Layout> layout = reshaped(shape);
  if (!layout)
    refuse("reshape", "shape ", shape_, " with strides ", strides_, " can't become ", asked,
           " without a copy");
  return *layout;
}

Layout Layout::as_pixels(int channels) const {
  const int last = shape_.rank() - 1;
  if (last < 0 || shape_[last] != channels || pitches_.x != 1) {
    refuse("as_pixels", "the last dimension must be ", channels,
           " channels with stride 1, but the view has shape ", shape_, " and strides ", strides_);
  }
  return {without(shape_, last), without(strides_, last), channels};
}

Layout Layout::with_channel_dim() const { return {with_last(shape_, channels_), with_last(strides_, 1)}; }

int64_t Layout::slice(int dim, int64_t begin, int64_t end) {
  dim = checked_dim("slice", dim);
  if (begin < 0 || begin > end || end > shape_[dim]) {
    refuse("slice", "the range [", begin, ", ", end, ") is outside dim ", dim, " of shape ", shape_);
  }
  Dims shape = shape_;
  shape[dim] = end - begin;
  *this = Layout(shape, strides_, channels_);
  return extent_.elements() == 0 ? 0 : begin * strides_[dim];
}

int64_t Layout::flip(int dim) {
  dim = checked_dim("flip", dim);
  Dims strides = strides_;
  strides[dim] = -strides[dim];
  *this = Layout(shape_, strides, channels_);
  return extent_.elements() == 0 ? 0 : (1 - shape_[dim]) * strides[dim];
}

}  // namespace detail
}  // namespace lanefuse
