#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>

#include <lanefuse/core/math/half_bits.h>

namespace lanefuse {
namespace detail {

/// A 16-bit float. It only stores: arithmetic happens in float.
template <class BitFormat>
struct Half {
  using Format = BitFormat;
  uint16_t bits;

  Half() = default;
  LF_FN explicit Half(float value) : bits(static_cast<uint16_t>(Format::encode(value))) {}
  LF_FN explicit operator float() const { return Format::decode(uint32_t{bits}); }
};

}  // namespace detail

/// An element type as a run-time value.
enum class DType : uint8_t { f32, f16, bf16, i8, u8, i16, u16, i32, u32, i64 };

using bf16 = detail::Half<detail::Bf16Format>;
using fp16 = detail::Half<detail::Fp16Format>;

std::ostream& operator<<(std::ostream& out, DType dtype);

/// The size of one element, in bytes.
size_t size_of(DType dtype);

namespace detail {

template <class T>
concept HalfFloat = OneOf<T, bf16, fp16>;

template <class T>
concept SmallInteger = OneOf<T, int8_t, uint8_t, int16_t, uint16_t>;

/// The type in which an exec() sees a stored T. Widening loses nothing, so it is implicit.
template <class T>
using Widened = std::conditional_t<HalfFloat<T>, float, std::conditional_t<SmallInteger<T>, int32_t, T>>;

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
                                           int16_t, uint16_t, int32_t, uint32_t, int64_t>());

}  // namespace lanefuse
