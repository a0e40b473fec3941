#pragma once

#include <algorithm>

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/view.h>
#include <lanefuse/core/error.h>

namespace lanefuse {
namespace detail {

template <class Void>
class ErasedView {
  template <class T>
  using Qualified = std::conditional_t<std::is_const_v<Void>, const T, T>;

 public:
  ErasedView() = default;
  ErasedView(Void* data, DType dtype, const Dims& shape, Device device = Device::cpu())
      : data_(data), dtype_(dtype), layout_(shape), device_(device) {}
  ErasedView(Void* data, DType dtype, const Dims& shape, const Dims& strides, Device device = Device::cpu())
      : data_(data), dtype_(dtype), layout_(shape, strides), device_(device) {}

  template <class T>
    requires std::convertible_to<T*, Void*>
  ErasedView(const View<T>& view)
      : data_(view.data()),
        dtype_(kDTypeOf<ChannelOf<T>>),
        layout_(AnyPixel<T> ? layout_of(view).with_channel_dim() : layout_of(view)),
        device_(view.device()) {}

  template <class Other>
    requires std::same_as<const Other, Void>
  ErasedView(const ErasedView<Other>& view)
      : data_(view.data()), dtype_(view.dtype()), layout_(layout_of(view)), device_(view.device()) {}

  template <class T>
  ErasedView(Buffer<T>&&) = delete;  // It would dangle.

  [[nodiscard]] Void* data() const { return data_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Dims& shape() const { return layout_.shape(); }
  [[nodiscard]] const Dims& strides() const { return layout_.strides(); }
  [[nodiscard]] Extent extent() const { return layout_.extent(); }
  [[nodiscard]] Device device() const { return device_; }
  /// False for a default-constructed view, which stands for an argument that was left out.
  [[nodiscard]] bool is_given() const { return data_ != nullptr || shape().rank() > 0; }

  template <class T>
  [[nodiscard]] View<Qualified<T>> as() const {
    if (dtype_ != kDTypeOf<T>) refuse("AnyView::as", "the view holds ", dtype_, ", not ", kDTypeOf<T>);
    return {static_cast<Qualified<T>*>(data_), layout_, device_};
  }

 private:
  friend ViewAccess;

  Void* data_ = nullptr;
  DType dtype_ = DType::f32;
  Layout layout_;
  Device device_;
};

/// Joins neighbours among the dimensions from `first` up to `last`, wherever all the views that are given
/// allow it. They have the same sizes there.
template <class... Views>
void merge_dims(int first, int last, Views&... views) {
  for (int dim = last - 2; dim >= first; --dim) {
    const std::array merged{(views.is_given() ? layout_of(views).merged(dim) : layout_of(views))...};
    auto next = merged.begin();
    if (std::ranges::all_of(merged, [](const auto& layout) { return layout.has_value(); }))
      ((layout_of(views) = (next++)->value_or(Layout())), ...);
  }
}

/// With so many more dimensions of 1 at the end, if it is given.
template <class Void>
ErasedView<Void> with_unit_dims(ErasedView<Void> view, int count) {
  for (; view.is_given() && count > 0; --count)
    layout_of(view) = {with_last(view.shape(), 1), with_last(view.strides(), 1)};
  return view;
}

}  // namespace detail

/// Views whose dtype is a run-time value, as the shipped ops take them. Any View converts to one;
/// the channels of pixels become its last dimension.
using AnyView = detail::ErasedView<void>;
using ConstAnyView = detail::ErasedView<const void>;

}  // namespace lanefuse
