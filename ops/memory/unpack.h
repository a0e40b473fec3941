#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>
#include <lanefuse/ops/memory/per_thread.h>

namespace lanefuse {

/// Reads the unsigned codes of kBits that a view's integers hold, lowest bits first, as int32.
template <int kBits>
class UnpackRead final {
  static_assert(kBits == 1 || kBits == 2 || kBits == 4, "lanefuse: UnpackRead takes codes of 1, 2 or 4 bits");
  static_assert(std::endian::native == std::endian::little);

 public:
  static constexpr int kCodeBits = kBits;
  static constexpr bool kBroadcasts = true;

  template <std::integral T>
  explicit UnpackRead(const View<T>& packed) {
    Dims shape = packed.shape();
    Dims strides = packed.strides();
    const int last = shape.rank() - 1;
    if (last < 0 || detail::layout_of(packed).pitches().x != 1) {
      detail::refuse("UnpackRead", "the last dimension must have stride 1, but the view has shape ", shape,
                     " and strides ", strides);
    }
    for (int dim = 0; dim < last; ++dim) strides[dim] *= sizeof(T);
    shape[last] *= sizeof(T);
    strides[last] = 1;
    bytes_ = {reinterpret_cast<const uint8_t*>(packed.data()), shape, strides, packed.device()};
  }

  [[nodiscard]] LF_FN Extent extent() const {
    return {bytes_.extent().width * kPerByte, bytes_.extent().height, bytes_.extent().depth};
  }
  [[nodiscard]] LF_FN int32_t exec(Position at) const {
    return bytes_[{at.x / kPerByte, at.y, at.z}] >> (at.x % kPerByte * kBits) & ((1 << kBits) - 1);
  }
  void for_each_part(const auto& visit) const { visit(bytes_); }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  [[nodiscard]] auto source() const { return PerThreadRead{bytes_}; }
  [[nodiscard]] LF_FN const uint8_t* row(Position at) const {
    return bytes_.data() + detail::layout_of(bytes_).offset({0, at.y, at.z});
  }

 private:
  static constexpr int kPerByte = 8 / kBits;

  View<const uint8_t> bytes_;
};

}  // namespace lanefuse
