#pragma once

#include <lanefuse/ops/elementwise/arithmetic.h>
#include <lanefuse/ops/memory/per_thread.h>

namespace lanefuse {
namespace detail {

/// The scales with the shape of the codes.
inline View<const float> broadcast_scales(const View<const e4m3>& codes, const View<const float>& scales) {
  const Layout column = as_column("Fp8TokenDequantRead", "codes", codes.shape(), "scales", layout_of(scales));
  return {scales.data(), column.broadcast_to(codes.shape()), scales.device()};
}

}  // namespace detail

/// Reads float(code) * the scale of its row. For codes of shape [..., N], scales are [...] or [..., 1].
class Fp8TokenDequantRead final {
  using Product = detail::ReadChain<PerThreadRead<e4m3>, PerThreadRead<float>, Mul<>>;

 public:
  static constexpr bool kKeepsColumns = true;

  Fp8TokenDequantRead(const View<const e4m3>& codes, const View<const float>& scales)
      : product_(chain(PerThreadRead{codes}, PerThreadRead{detail::broadcast_scales(codes, scales)}, Mul{})) {
  }

  [[nodiscard]] LF_FN Extent extent() const { return product_.extent(); }
  [[nodiscard]] LF_FN ForwardedAccess<Product> forwarded_access(Position at) const { return {&product_, at}; }
  [[nodiscard]] LF_FN float exec(Position at) const {
    const auto access = forwarded_access(at);
    return access.op->exec(access.position);
  }
  void for_each_part(const auto& visit) const { visit(product_); }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

 private:
  Product product_;
};

}  // namespace lanefuse
