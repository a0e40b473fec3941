#pragma once

#include <lanefuse/core/execution_model/row/row_value.h>

namespace lanefuse::detail {

/// What a Tile's pack_prefixes() gives: the prefix at the start of each pack. The other results follow from
/// the kept elements.
template <class Op, class Firsts>
struct PackPrefixes {
  Op op;
  bool exclusive;
  Firsts firsts;

  template <class Slot, class Pack>
  [[nodiscard]] LF_FN Pack results(const Slot& slot, const Pack& pack) const {
    return Slot::Simd::scanned(op, firsts[slot.index], pack, exclusive);
  }
};

/// A scan's results, as a row value.
template <class Expr, class Prefixes>
struct Scanned : OnChip {
  using Value = typename Expr::Value;
  Expr elements;
  const Prefixes* prefixes;

  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    return prefixes->results(slot, elements.at(slot));
  }
};

}  // namespace lanefuse::detail
