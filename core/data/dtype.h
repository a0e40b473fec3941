#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>

#include <lanefuse/core/math/float_formats.h>

namespace lanefuse {
namespace detail {

/// A float of 8 or 16 bits. It only stores: arithmetic happens in float.
template <class BitFormat>
struct StoredFloat {
  using Format = BitFormat;
  typename Format::Bits bits;

  StoredFloat() = default;
  LF_FN explicit StoredFloat(float value) : bits(static_cast<typename Format::Bits>(Format::encode(value))) {}
  LF_FN explicit operator float() const { return Format::decode(uint32_t{bits}); }
};

}  // namespace detail

/// An element type as a run-time value.
enum class DType : uint8_t { f32, f16, bf16, i8, u8, i16, u16, i32, u32, i64, e4m3 };

using bf16 = detail::StoredFloat<detail::Bf16Format>;
using fp16 = detail::StoredFloat<detail::Fp16Format>;
/// The fp8 of inference, PyTorch's float8_e4m3fn. A conversion to it saturates at 448.
using e4m3 = detail::StoredFloat<detail::E4m3Format>;

std::ostream& operator<<(std::ostream& out, DType dtype);

/// The size of one element, in bytes.
size_t size_of(DType dtype);

namespace detail {

template <class T>
concept HalfFloat = OneOf<T, bf16, fp16>;

template <class T>
concept NarrowFloat = HalfFloat<T> || std::same_as<T, e4m3>;

template <class T>
concept SmallInteger = OneOf<T, int8_t, uint8_t, int16_t, uint16_t>;

/// The type in which an exec() sees a stored T. Widening loses nothing, so it is implicit.
template <class T>
using Widened =
    WithChannel<T, std::conditional_t<NarrowFloat<ChannelOf<T>>, float,
                                      std::conditional_t<SmallInteger<ChannelOf<T>>, int32_t, ChannelOf<T>>>>;

template <class T, class... Listed>
consteval size_t position_of() {
  static_assert(OneOf<T, Listed...>, "lanefuse: this element type has no DType");
  size_t position = 0;
  (void)((std::same_as<T, Listed> || (++position, false)) || ...);
  return position;
}

}  // namespace detail

template <class T>
inline constexpr auto kDTypeOf =
    static_cast<DType>(detail::position_of<std::remove_const_t<T>, float, fp16, bf16, int8_t, uint8_t,
                                           int16_t, uint16_t, int32_t, uint32_t, int64_t, e4m3>());

}  // namespace lanefuse
