#pragma once

#include <lanefuse/core/execution_model/operations/sampled_read.h>

// The samplers behind Resize. Output pixel i has its centre at (i + 1/2) * in / out of the source.

namespace lanefuse::detail {

/// Divides (2 * in * i + start) by 2 * out, exactly. Coordinates in float would be 2e-4 of a pixel off in a
/// 4K image, and now and then pick the wrong neighbour.
class Axis {
 public:
  template <class I>
  struct Quotient {
    I whole;
    I remainder;
  };

  Axis(int64_t in, int64_t out, int64_t start)
      : step_(static_cast<uint32_t>(2 * in)),
        start_(static_cast<uint32_t>(start)),
        divisor_(static_cast<uint32_t>(2 * std::max<int64_t>(out, 1))),
        inverse_(1.0F / static_cast<float>(divisor_)),
        rough_step_(static_cast<float>(step_) / static_cast<float>(divisor_)),
        rough_start_(static_cast<float>(start) / static_cast<float>(divisor_)) {}

  template <class I>
  [[nodiscard]] LF_FN Quotient<I> divide(I i) const {
    // Adding 1.5 * 2^23 rounds the estimate to an integer, which is the quotient or one more.
    const auto estimate = lanefuse::fma(lanefuse::cast<float>(i), rough_step_, rough_start_) + 0x1.8p23F;
    const auto whole = lanefuse::bit_cast<uint32_t>(estimate) - 0x4b400000U;
    // The products may wrap, but their difference is small.
    const I remainder =
        lanefuse::cast<int32_t>(lanefuse::cast<uint32_t>(i) * step_ + start_ - whole * divisor_);
    const I borrow = remainder >> 31;
    return {lanefuse::cast<int32_t>(whole) + borrow, remainder + (borrow & static_cast<int32_t>(divisor_))};
  }

  [[nodiscard]] LF_FN auto fraction(auto remainder) const {
    return lanefuse::cast<float>(remainder) * inverse_;
  }
  [[nodiscard]] LF_FN int32_t last() const { return static_cast<int32_t>(step_ / 2 - 1); }

 private:
  uint32_t step_;
  uint32_t start_;
  uint32_t divisor_;
  float inverse_;
  float rough_step_;
  float rough_start_;
};

/// Takes the pixel that the centre falls in.
class Nearest {
 public:
  static constexpr bool kFixedGeometry = true;

  Nearest(const Extent& in, const Extent& out)
      : columns_(in.width, out.width, in.width), rows_(in.height, out.height, in.height) {}

  template <class Plane>
  [[nodiscard]] LF_FN auto exec(const Plane& plane, int32_t y) const {
    return [row = plane[rows_.divide(y).whole], columns = columns_](auto x) {
      return lanefuse::cast<typename Plane::Value>(row[columns.divide(x).whole]);
    };
  }

 private:
  Axis columns_;
  Axis rows_;
};

/// Mixes the four pixels whose centres are around it, in float.
class Bilinear {
 public:
  static constexpr bool kFixedGeometry = true;

  Bilinear(const Extent& in, const Extent& out)
      : columns_(in.width, out.width, in.width - out.width),
        rows_(in.height, out.height, in.height - out.height) {}

  [[nodiscard]] LF_FN auto exec(const auto& plane, int32_t y) const {
    const auto rows = taps(rows_, y);
    return [upper = plane[rows.first], lower = plane[rows.second], down = rows.weight,
            columns = columns_](auto x) {
      const auto [left, right, across] = taps(columns, x);
      return mix(mix(upper[left], upper[right], across), mix(lower[left], lower[right], across), down);
    };
  }

 private:
  template <class I, class F>
  struct Taps {
    I first;
    I second;
    F weight;  ///< Of the second.
  };

  template <class I>
  static LF_FN auto taps(const Axis& axis, I i) {
    const auto [whole, remainder] = axis.divide(i);
    const auto weight = axis.fraction(remainder);
    return Taps<I, std::remove_const_t<decltype(weight)>>{lanefuse::max(whole, 0),
                                                          lanefuse::min(whole + 1, axis.last()), weight};
  }

  static LF_FN auto mix(auto a, auto b, auto weight) {
    return lanefuse::fma(lanefuse::cast<float>(b) - lanefuse::cast<float>(a), weight,
                         lanefuse::cast<float>(a));
  }

  Axis columns_;
  Axis rows_;
};

}  // namespace lanefuse::detail
