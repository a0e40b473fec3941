#pragma once

#include <lanefuse/ops/memory/per_thread.h>

namespace lanefuse {
namespace detail {

template <class T>
View<T> checked_dense(const char* op, const View<T>& view) {
  if (!layout_of(view).is_dense() && view.extent().elements() > 0)
    refuse(op, "the view must be dense, but has shape ", view.shape(), " and strides ", view.strides());
  return view;
}

/// What TensorSplit and TensorPack share: channel c of plane z is plane z * C + c of `Op`.
template <class Op, int kChannels>
class ChannelPlanes {
 public:
  static constexpr bool kKeepsColumns = true;
  static constexpr bool kFixedGeometry = true;

  ChannelPlanes(const char* op, const Op& planes)
      : planes_(planes), images_(extent_of(planes).depth / kChannels) {
    const Dims& shape = planes.view.shape();
    if (shape.rank() < 3 || shape[shape.rank() - 3] != kChannels)
      refuse(op, "the view must have shape [..., ", kChannels, ", height, width], but has ", shape);
  }

  [[nodiscard]] LF_FN Extent extent() const {
    return {extent_of(planes_).width, extent_of(planes_).height, images_};
  }
  [[nodiscard]] LF_FN auto forwarded_access(Position at) const {
    return with_indices<kChannels>([&](auto... channel) {
      return std::array{ForwardedAccess<Op>{&planes_, {at.x, at.y, at.z * kChannels + channel}}...};
    });
  }
  void for_each_part(const auto& visit) const { visit(planes_); }

 private:
  Op planes_;
  int64_t images_;
};

}  // namespace detail

/// These two insist on dense memory. A chain of nothing else runs as one long row, in wide accesses whatever
/// the width is.
template <class T>
struct TensorRead final {
  View<const T> view;

  explicit TensorRead(const View<const T>& dense) : view(detail::checked_dense("TensorRead", dense)) {}

  [[nodiscard]] LF_FN T exec(Position at) const { return view[at]; }
  [[nodiscard]] LF_FN const View<const T>& contiguous_data() const { return view; }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }
};
template <class T>
TensorRead(View<T>) -> TensorRead<std::remove_const_t<T>>;

template <class T>
struct TensorWrite final {
  View<T> view;

  explicit TensorWrite(const View<T>& dense) : view(detail::checked_dense("TensorWrite", dense)) {}

  LF_FN void exec(Position at, T value) const { view[at] = value; }
  [[nodiscard]] LF_FN const View<T>& contiguous_data() const { return view; }
};

/// Writes pixels of type P to a planar view of shape [..., channels, height, width].
template <detail::AnyPixel P>
struct TensorSplit final
    : detail::ChannelPlanes<PerThreadWrite<detail::ChannelOf<P>>, detail::kChannelsOf<P>> {
  explicit TensorSplit(const View<detail::ChannelOf<P>>& planar)
      : TensorSplit::ChannelPlanes("TensorSplit", {planar}) {}

  LF_FN void exec(Position at, P pixel) const {
    int channel = 0;
    for (const auto& access : this->forwarded_access(at)) access.op->exec(access.position, pixel[channel++]);
  }
};

/// Reads pixels of type P from such a view.
template <detail::AnyPixel P>
struct TensorPack final : detail::ChannelPlanes<PerThreadRead<detail::ChannelOf<P>>, detail::kChannelsOf<P>> {
  explicit TensorPack(const View<const detail::ChannelOf<P>>& planar)
      : TensorPack::ChannelPlanes("TensorPack", {planar}) {}

  [[nodiscard]] LF_FN P exec(Position at) const {
    P pixel;
    int channel = 0;
    for (const auto& access : this->forwarded_access(at)) pixel[channel++] = access.op->exec(access.position);
    return pixel;
  }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }
};

}  // namespace lanefuse
