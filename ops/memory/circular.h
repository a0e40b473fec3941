#pragma once

#include <lanefuse/ops/memory/tensor.h>

// Of B planes, plane z is the wrapped Operation's (first + z) mod B, or (first - z) mod B when descending.
// `first` is any integer, such as a count of frames.

namespace lanefuse {

enum class Direction : uint8_t { kAscending, kDescending };

namespace detail {

template <class Op>
class Circular {
 public:
  static constexpr bool kKeepsColumns = true;
  static constexpr bool kFixedGeometry = true;
  static constexpr bool kPads = Pads<Op>;

  Circular(const Op& planes, int64_t first, Direction direction) : planes_(planes), direction_(direction) {
    const int64_t depth = std::max<int64_t>(1, extent_of(planes).depth);
    first_ = (first % depth + depth) % depth;
  }

  [[nodiscard]] LF_FN Extent extent() const { return extent_of(planes_); }
  [[nodiscard]] LF_FN ForwardedAccess<Op> forwarded_access(Position at) const {
    const int64_t depth = extent().depth;
    const int64_t z = first_ + (direction_ == Direction::kAscending ? at.z : depth - at.z);
    return {&planes_, {at.x, at.y, z < depth ? z : z - depth}};
  }
  void for_each_part(const auto& visit) const { visit(planes_); }

  // For the library's own use.
  [[nodiscard]] Extent plane_extent(int64_t z) const
    requires HasPlaneExtents<Op>
  {
    return planes_.plane_extent(forwarded_access({0, 0, z}).position.z);
  }

 protected:
  Op planes_;
  int64_t first_;
  Direction direction_;
};

template <class Op>
struct CircularRead : Circular<Op> {
  using Circular<Op>::Circular;

  [[nodiscard]] LF_FN ValueOf<Op> exec(Position at) const {
    const auto access = this->forwarded_access(at);
    return access.op->exec(access.position);
  }
};

template <class Op>
struct CircularWrite : Circular<Op> {
  using Circular<Op>::Circular;

  LF_FN void exec(Position at, ValueOf<Op> value) const {
    const auto access = this->forwarded_access(at);
    access.op->exec(access.position, value);
  }
};

}  // namespace detail

/// Wraps a BatchRead, or any other Read.
template <ReadOperation Op>
struct CircularBatchRead final : detail::CircularRead<Op> {
  CircularBatchRead(const Op& planes, int64_t first, Direction direction = Direction::kAscending)
      : detail::CircularRead<Op>(planes, first, direction) {}

  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  [[nodiscard]] auto map_planes(const auto& function) const
    requires detail::MapsPlanes<Op>
  {
    const auto planes = this->planes_.map_planes(function);
    return CircularBatchRead<std::remove_const_t<decltype(planes)>>(planes, this->first_, this->direction_);
  }
};

/// Wraps a BatchWrite, or any other Write.
template <WriteOperation Op>
struct CircularBatchWrite final : detail::CircularWrite<Op> {
  CircularBatchWrite(const Op& planes, int64_t first, Direction direction = Direction::kAscending)
      : detail::CircularWrite<Op>(planes, first, direction) {}
};

template <class T>
struct CircularTensorRead final : detail::CircularRead<TensorRead<T>> {
  CircularTensorRead(const View<const T>& dense, int64_t first, Direction direction = Direction::kAscending)
      : detail::CircularRead<TensorRead<T>>(TensorRead<T>(dense), first, direction) {}

  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }
};
template <class T, class... Rest>
CircularTensorRead(View<T>, Rest...) -> CircularTensorRead<std::remove_const_t<T>>;

template <class T>
struct CircularTensorWrite final : detail::CircularWrite<TensorWrite<T>> {
  CircularTensorWrite(const View<T>& dense, int64_t first, Direction direction = Direction::kAscending)
      : detail::CircularWrite<TensorWrite<T>>(TensorWrite<T>(dense), first, direction) {}
};

}  // namespace lanefuse
