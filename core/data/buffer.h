#pragma once

#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <lanefuse/core/data/view.h>
#include <lanefuse/core/error.h>

namespace lanefuse {

/// Owns dense memory on a stream's device, and is a View of it. Making one may synchronise the device.
template <class T>
class Buffer : public View<T> {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>);

 public:
  /// Leaves the memory uninitialised.
  template <AnyStream Stream>
  Buffer(Stream stream, const Dims& shape) {
    const detail::Layout layout(shape, detail::kChannelsOf<T>);
    size_t bytes = 0;
    if (__builtin_mul_overflow(layout.extent().elements(), sizeof(T), &bytes))
      detail::refuse("Buffer", "shape ", shape, " of ", sizeof(T), "-byte elements has more than 2^64 bytes");
    memory_ = {bytes == 0 ? nullptr : detail::allocate(stream, bytes),
               [stream](void* memory) { detail::release(stream, memory); }};
    View<T>::operator=(View<T>(static_cast<T*>(memory_.get()), layout, stream.device()));
  }

  /// Copies `values` from the host.
  template <AnyStream Stream>
  Buffer(Stream stream, const Dims& shape, std::span<const T> values) : Buffer(stream, shape) {
    if (values.size() != size()) {
      detail::refuse("Buffer", "shape ", shape, " needs ", size(), " values, but ", values.size(),
                     " were given");
    }
    copy(stream, this->data(), values.data());
  }

  /// Waits for the stream's work and copies the values to the host.
  template <AnyStream Stream>
  [[nodiscard]] std::vector<T> to_vector(Stream stream) const {
    std::vector<T> values(size());
    copy(stream, values.data(), this->data());
    return values;
  }

  [[nodiscard]] size_t size() const { return static_cast<size_t>(this->extent().elements()); }

 private:
  template <AnyStream Stream>
  void copy(Stream stream, T* to, const T* from) const {
    if (stream.device() != this->device()) {
      detail::refuse("Buffer", "the buffer is on ", this->device(), ", but the stream is on ",
                     stream.device());
    }
    if (size() > 0) detail::copy_bytes(stream, to, from, size() * sizeof(T));
    stream.synchronize();
  }

  std::unique_ptr<void, std::function<void(void*)>> memory_;
};

}  // namespace lanefuse
