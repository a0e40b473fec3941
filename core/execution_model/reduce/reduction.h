#pragma once

#include <lanefuse/core/execution_model/row/run_window.h>

// The reduce pattern's row programs. A round turns each aligned run of elements into its node, so rounds
// follow the one tree.

namespace lanefuse::detail {

template <class Op, class Element>
concept EntersWithIndex = requires(const Op& op, Widened<Element> element) { op.enter(element, 0); };

template <class Op, class Element>
concept Enters =
    EntersWithIndex<Op, Element> || requires(const Op& op, Widened<Element> element) { op.enter(element); };

/// An Operation's `enter`, as an Operation itself.
template <class Op>
struct Entering {
  static constexpr bool kLaneByLane = LaneByLane<Op>;
  Op op;

  template <class V, class Index>
  [[nodiscard]] LF_FN auto exec(V element, [[maybe_unused]] Index index) const {
    if constexpr (requires { op.enter(element, index); }) {
      return op.enter(element, index);
    } else {
      return op.enter(element);
    }
  }
};

/// The same for its `finish(node)`.
template <class Op>
struct Finishing {
  static constexpr bool kLaneByLane = LaneByLane<Op>;
  Op op;

  template <class V>
  [[nodiscard]] LF_FN auto exec(V node) const {
    if constexpr (requires { op.finish(node); }) {
      return op.finish(node);
    } else {
      return node;
    }
  }
};

/// Only the first round has elements. Later ones have nodes.
template <bool kEnters, class Op>
LF_FN auto as_nodes(const Op& op, auto&& values, [[maybe_unused]] const auto& indices) {
  if constexpr (kEnters) {
    return lanefuse::apply(Entering<Op>{op}, std::forward<decltype(values)>(values), indices);
  } else {
    return applied(Cast<Widened<typename std::remove_cvref_t<decltype(values)>::Value>>{}, values);
  }
}

template <class Op, bool kEnters>
struct RoundAlongRows {
  static constexpr RowKind kKind = RowKind::kPieces;
  static constexpr bool kFewKernels = true;
  Op op;

  LF_FN void exec(auto& row, auto x, auto nodes, auto out) const {
    const auto elements = row.keep(row.load(x));
    const CombinedBy<Op> node = node_of_piece(row, elements);
    if (row.length() <= kPieceLength) return row.store_at(out, 0, Finishing<Op>{op}.exec(node));
    row.store_at(nodes, row.position().x / kPieceLength, node);
  }

 private:
  [[nodiscard]] LF_FN CombinedBy<Op> node_of_piece(auto& row, const auto& elements) const {
    if constexpr (kEnters && std::derived_from<Op, SplitSum>) {
      if (row.max(lanefuse::abs(elements)) < +kHugeTerm) [[likely]]
        return {row.sum(elements), 0.0F};
    }
    return row.reduce(op, as_nodes<kEnters>(op, as_expr(elements), row.columns()));
  }
};

/// Whether a pack of nodes takes few registers.
template <class Op>
inline constexpr bool kHasSmallNodes = sizeof(CombinedBy<Op>) <= 4 || std::derived_from<Op, SplitSum>;

template <class Op>
inline constexpr int kRowsInARound = (kHasSmallNodes<Op> ? 2 : 1) * kLeastReducedRows;

/// Each of its rows is the node of kRows of the input's.
template <class Op, bool kEnters, int kRows>
struct RoundDownColumns {
  static constexpr RowKind kKind = RowKind::kColumnwise;
  static constexpr int kRegisters = 128;
  Op op;

  LF_FN void exec(auto& row, auto x, auto nodes, auto out) const {
    const Position at = row.position();
    auto total = row.keep(op.identity());
    add_halves<kRows>(row, total, x[at.z], at.y * kRows);
    out ? row.store(out, lanefuse::apply(Finishing<Op>{op}, total)) : row.store(nodes, total);
  }

 private:
  /// Joins the two halves of kCount rows to a total, which is the identity.
  template <int kCount, class Row>
  LF_FN void add_halves(Row& row, auto& total, const auto& rows, int64_t first) const {
    constexpr int kRowsInFlight = Row::kLoadsAtOnce / (kHasSmallNodes<Op> ? 1 : 2);
    const int64_t end = rows.contains(first + kCount / 2) ? first + kCount : first + 1;
    LANEFUSE_DETAIL_ROLLED
    for (int64_t at = first; at < end; at += kCount / 2) {
      if constexpr (kCount / 2 == kRowsInFlight) {
        row.update(total, lanefuse::apply(op, total, node<kRowsInFlight>(row, rows, at)));
      } else {
        auto half = row.keep(op.identity());
        add_halves<kCount / 2>(row, half, rows, at);
        row.update(total, lanefuse::apply(op, total, half));
      }
    }
  }

  template <int kCount>
  [[nodiscard]] LF_FN auto node(auto& row, const auto& rows, int64_t first) const {
    if constexpr (kCount == 1) {
      return lanefuse::select(rows.contains(first),
                              as_nodes<kEnters>(op, row.load(rows[first]), static_cast<int32_t>(first)),
                              op.identity());
    } else {
      return lanefuse::apply(op, node<kCount / 2>(row, rows, first),
                             node<kCount / 2>(row, rows, first + kCount / 2));
    }
  }
};

}  // namespace lanefuse::detail
