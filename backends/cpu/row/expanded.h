#pragma once

#include <lanefuse/backends/cpu/simd/simd.h>
#include <lanefuse/core/execution_model/row/row_value.h>

// Some loads would branch or divide for each pack, which keeps packs from overlapping. Those write out their
// whole window first, in a loop of their own, and the rest of the value reads that.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

template <class Expr>
inline constexpr bool kExpands = ExpandedWith<VectorSimd, Expr>;
template <class Op, class... Exprs>
inline constexpr bool kExpands<Applied<Op, Exprs...>> = (kExpands<Exprs> || ...);

template <class T>
struct Expanded : OnChip {
  using Value = T;
  const T* window;

  template <class Slot>
  [[nodiscard]] LF_FN Lanes<T> at(const Slot& slot) const {
    return Lanes<T>::load(window + slot.x);
  }
};

/// A row value, with the memory that its expanded loads take.
template <int kCapacity, class Expr>
class Expansion {
 public:
  LF_FN Expansion(const Expr& expr, int /*length*/) : expr_(expr) {}
  [[nodiscard]] LF_FN const Expr& expr() const { return expr_; }

 private:
  const Expr& expr_;
};

template <int kCapacity, class Expr>
  requires kExpands<Expr>
class Expansion<kCapacity, Expr> {
  using T = typename Expr::Value;

 public:
  LF_FN Expansion(const Expr& expr, int length) {
    expr.template expand<VectorSimd>(window_.data(), length);
    if (length % kLanes != 0) Lanes<T>(window_[length - 1]).store(&window_[length]);
  }
  [[nodiscard]] LF_FN Expanded<T> expr() const { return {{}, window_.data()}; }

 private:
  ArenaArray<T, kCapacity + kLanes> window_;
};

template <int kCapacity, class Op, class... Exprs>
  requires kExpands<Applied<Op, Exprs...>>
class Expansion<kCapacity, Applied<Op, Exprs...>> {
 public:
  LF_FN Expansion(const Applied<Op, Exprs...>& whole, int length)
      : Expansion(whole, length, std::index_sequence_for<Exprs...>{}) {}
  [[nodiscard]] LF_FN auto expr() const {
    return std::apply(
        [&](const auto&... part) LANEFUSE_DETAIL_INLINE { return applied(op_, part.expr()...); }, parts_);
  }

 private:
  template <size_t... kIndex>
  LF_FN Expansion(const Applied<Op, Exprs...>& whole, int length, std::index_sequence<kIndex...> /*indices*/)
      : op_(whole.op), parts_{Expansion<kCapacity, Exprs>(item<kIndex>(whole.exprs), length)...} {}

  const Op& op_;
  std::tuple<Expansion<kCapacity, Exprs>...> parts_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
