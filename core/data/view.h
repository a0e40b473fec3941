#pragma once

#include <type_traits>

#include <lanefuse/core/data/bounds.h>
#include <lanefuse/core/data/pixel.h>
#include <lanefuse/core/data/stream.h>

namespace lanefuse {

template <class T>
class Buffer;

/// Up to 8 dimensions of memory that someone else owns. Strides count elements and may be zero or negative.
/// In a view of pixels they count channels, so that a row pitch need not be a whole number of pixels.
template <class T>
class View {
 public:
  using Element = T;

  View() = default;
  View(T* data, const Dims& shape, Device device = Device::cpu())
      : View(data, detail::Layout(shape, detail::kChannelsOf<T>), device) {}
  View(T* data, const Dims& shape, const Dims& strides, Device device = Device::cpu())
      : View(data, detail::Layout(shape, strides, detail::kChannelsOf<T>), device) {}

  template <class U>
    requires std::same_as<const U, T>
  View(const View<U>& other) : View(other.data_, other.layout_, other.device_) {}

  // A view of a temporary Buffer would dangle: give the buffer a name.
  template <class U>
  View(Buffer<U>&&) = delete;
  template <class U>
  View& operator=(Buffer<U>&&) = delete;

  [[nodiscard]] LF_FN T* data() const { return data_; }
  [[nodiscard]] const Dims& shape() const { return layout_.shape(); }
  [[nodiscard]] const Dims& strides() const { return layout_.strides(); }
  [[nodiscard]] LF_FN Extent extent() const { return layout_.extent(); }
  [[nodiscard]] Device device() const { return device_; }

  /// Usable only where the memory lives. Only a build with LANEFUSE_CHECKED checks the position.
  LF_FN T& operator[](Position at) const {
    detail::check_bounds(layout_, at);
    return *detail::advanced(data_, layout_.offset(at));
  }

  // None of these copies. A negative dim counts from the end.
  [[nodiscard]] View transpose(int a, int b) const { return {data_, layout_.transposed(a, b), device_}; }
  [[nodiscard]] View broadcast_to(const Dims& shape) const {
    return {data_, layout_.broadcast_to(shape), device_};
  }
  /// One size may be -1, for what is left. It refuses a shape that the strides can't step through.
  [[nodiscard]] View reshape(const Dims& shape) const { return {data_, layout_.reshape(shape), device_}; }
  [[nodiscard]] View slice(int dim, int64_t begin, int64_t end) const {
    View result = *this;
    result.data_ = detail::advanced(data_, result.layout_.slice(dim, begin, end));
    return result;
  }
  [[nodiscard]] View flip(int dim) const {
    View result = *this;
    result.data_ = detail::advanced(data_, result.layout_.flip(dim));
    return result;
  }

  // For the library's own use.
  View(T* data, const detail::Layout& layout, Device device)
      : data_(data), layout_(layout), device_(device) {}

 private:
  template <class>
  friend class View;
  friend struct detail::ViewAccess;

  T* data_ = nullptr;
  detail::Layout layout_;
  Device device_;
};

/// A view of shape [..., N] as one of pixels, without that last dimension.
template <int N, detail::NoPixel T>
auto as_pixels(const View<T>& view) {
  using Element = std::conditional_t<std::is_const_v<T>, const Pixel<std::remove_const_t<T>, N>, Pixel<T, N>>;
  return View<Element>(reinterpret_cast<Element*>(view.data()), detail::layout_of(view).as_pixels(N),
                       view.device());
}

}  // namespace lanefuse
