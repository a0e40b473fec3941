#pragma once

#include <lanefuse/core/execution_model/row/row.h>

namespace lanefuse::detail {

/// What top_k() returns: a row of k elements that stores into PerRow operands.
template <class Tile>
class Winners : public Row<Tile, Unlinked, RowKind::kReducing> {
  using Base = Row<Tile, Unlinked, RowKind::kReducing>;

 public:
  template <class Source, class Expr, class Filter>
  LF_FN Winners(Source& source, const Expr& expr, int k, const Filter& filter, const Place& place)
      : Base(source.shortened(k), {}, {place.start, place.row_index, k}),
        values([](auto& /*later*/) {}),
        columns([](auto& /*later*/) {}) {
    greatest = source.select(expr, k, filter, values, columns);
  }

  template <class Adapter, class Value>
  LF_FN void store(const RowEntries<Adapter>& entries, Value&& value) const {
    const auto fitting = static_cast<int>(lanefuse::min(this->length(), entries.size));
    Base(this->tile_.shortened(fitting), {}, this->place_).store(entries.adapter, std::forward<Value>(value));
  }

  // A GPU's tile of winners has no whole packs for these to work on.
  void neighbour() = delete;
  void reduce_runs() = delete;

  Kept<float, Tile> values;
  Kept<int32_t, Tile> columns;
  float greatest;  ///< The first of the values.
};

}  // namespace lanefuse::detail
