#pragma once

#include <lanefuse/core/execution_model/row/run_window.h>
#include <lanefuse/core/execution_model/scan/window_scan.h>

// Runs a list of steps as a row program. A Write takes the one value that there is, and passes it on as it
// was stored.

namespace lanefuse {

/// The step of a scan's chain that combines each element with all those before it.
template <AssociativeOperation Op>
struct Scan {
  Op op;
  /// Leaves the element itself out, so that a row starts with the identity.
  bool exclusive = false;
  /// Starts from the end. The bits are those of a forward scan of the flipped data.
  bool reverse = false;
};
template <class Op>
Scan(Op) -> Scan<Op>;
template <class Op>
Scan(Op, bool) -> Scan<Op>;
template <class Op>
Scan(Op, bool, bool) -> Scan<Op>;

namespace detail {

template <class Step>
inline constexpr bool kIsScan = false;
template <class Op>
inline constexpr bool kIsScan<Scan<Op>> = true;

template <class... Values>
consteval bool check_chain(TypeList<Values...> /*values*/, TypeList<> /*steps*/) {
  static_assert(kNever<Values...>, "lanefuse: a chain must end with a Write, such as PerThreadWrite{view}");
  return false;
}

/// Follows the types through a chain. The first fault gives one static_assert, and ends the walk.
template <class... Values, class Step, class... Rest>
consteval bool check_chain(TypeList<Values...> /*values*/, TypeList<Step, Rest...> /*steps*/) {
  constexpr bool kOneValue = sizeof...(Values) == 1;
  if constexpr (ReadOperation<Step>) {
    return check_chain(TypeList<Values..., ValueOf<Step>>{}, TypeList<Rest...>{});
  } else if constexpr (sizeof...(Values) == 0) {
    static_assert(kNever<Step>, "lanefuse: a chain must begin with a Read, such as PerThreadRead{view}");
    return false;
  } else if constexpr (WriteOperation<Step>) {
    constexpr bool kSameType = (OneOf<ValueOf<Step>, Values, Widened<Values>> && ...);
    static_assert(kOneValue, "lanefuse: several Reads need an Operation that combines them before the Write");
    static_assert(!kOneValue || kSameType,
                  "lanefuse: the chain's value is not of the type that the Write takes; put a Cast<T> before "
                  "the Write");
    if constexpr (kOneValue && kSameType && sizeof...(Rest) > 0) {
      return check_chain(TypeList<ValueOf<Step>>{}, TypeList<Rest...>{});
    } else {
      return kOneValue && kSameType;
    }
  } else if constexpr (ReadBackOperation<Step>) {
    static_assert(
        kNever<Step>,
        "lanefuse: a Crop, Resize or Border can follow only Reads and the Operations that take their values");
    return false;
  } else if constexpr (kIsScan<Step>) {
    using T = CombinedBy<decltype(Step::op)>;
    if constexpr (!kOneValue || !(std::same_as<Widened<Values>, T> && ...)) {
      static_assert(kNever<Step>,
                    "lanefuse: a Scan takes one value, of the type of its Operation's identity()");
      return false;
    } else if constexpr (check_compute<decltype(Step::op), T, T>()) {
      return check_chain(TypeList<T>{}, TypeList<Rest...>{});
    } else {
      return false;
    }
  } else if constexpr (check_compute<Step, Widened<Values>...>()) {
    return check_chain(TypeList<ResultOf<Step, Widened<Values>...>>{}, TypeList<Rest...>{});
  } else {
    return false;
  }
}

/// Whether execute_operations can run these steps.
template <class... Steps>
consteval bool check_transform() {
  if constexpr ((kIsScan<Steps> || ...)) {
    static_assert(kNever<Steps...>, "lanefuse: a chain with a Scan is run by execute_scan");
    return false;
  } else {
    return check_chain(TypeList<>{}, TypeList<Steps...>{});
  }
}

/// In a reversed scan the tile takes its packs from the end. This turns each one around too.
template <class Expr>
struct Mirrored {
  using Value = typename Expr::Value;
  static constexpr bool kReadsMemory = Expr::kReadsMemory;
  Expr expr;
  bool reverse;

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return expr.template is_wide<Simd>(x, count);
  }
  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    const auto pack = expr.at(slot);
    return reverse ? Slot::Simd::mirrored(pack, Slot::kWhole ? Slot::Simd::kWidth : slot.count) : pack;
  }
};
template <class Expr>
Mirrored(Expr, bool) -> Mirrored<Expr>;

/// The transform pattern: a chain, as a row program whose operands are the steps.
struct TransformDPP {
  static constexpr RowKind kKind = RowKind::kColumnwise;

  template <class Row, class... Steps>
  LF_FN void exec(Row& row, const Steps&... steps) const {
    run(row, list_of(), steps...);
  }

 private:
  template <class Row, size_t... kIndex, class... Values, class Step, class... Rest>
  static LF_FN void run(Row& row, IndexedValues<std::index_sequence<kIndex...>, Values...> values,
                        const Step& step, const Rest&... rest) {
    if constexpr (sizeof...(Rest) == 0) {
      row.store(step, Values(item<0>(values))...);
    } else if constexpr (AddsValue<Step>) {
      run(row, list_of(item<kIndex>(values)..., Loaded<const Step&>{{}, step}), rest...);
    } else if constexpr (requires { Step::kReads; }) {
      const auto stored = row.store_keep(step, Values(item<0>(values))...);
      run(row, list_of(as_expr(stored)), rest...);
    } else if constexpr (kIsScan<Step>) {
      using Op = decltype(step.op);
      if constexpr (ScanningLink<decltype(row.link_)>) {
        const auto elements = Row::template combinable<Op>(Values(item<0>(values))...);
        run(row, list_of(row.link_.scan(row.tile_, step, elements)), rest...);
      } else {
        const auto kept = row.keep(Mirrored{item<0>(values), row.tile_.from_end()});
        scan_window(row.tile_, step.op, step.exclusive, Row::template combinable<Op>(kept), row.link_,
                    [&](const auto& results) LANEFUSE_DETAIL_INLINE {
                      run(row, list_of(Mirrored{results, row.tile_.from_end()}), rest...);
                    });
      }
    } else {
      run(row, list_of(applied(step, item<kIndex>(values)...)), rest...);
    }
  }
};

}  // namespace detail
}  // namespace lanefuse
