#pragma once

#include <lanefuse/core/execution_model/concepts.h>
#include <lanefuse/core/execution_model/reduce/kth.h>
#include <lanefuse/core/execution_model/row/links.h>
#include <lanefuse/core/execution_model/row/moves.h>
#include <lanefuse/core/execution_model/row/row_kind.h>
#include <lanefuse/core/execution_model/scan/scanned.h>
#include <lanefuse/core/math/carried.h>

namespace lanefuse {

template <class T>
struct ArgMax {
  T value;
  int64_t index;
};

namespace detail {

/// Which window of which row.
struct WindowIndex {
  int64_t row;
  int64_t window;
  bool from_end = false;  ///< Windows, and the packs in them, count from the end of the row.
};

/// Where a window lies.
struct Place {
  Position start;
  int64_t row_index;
  int64_t row_length;
};

LF_FN Place place_of(const Extent& extent, int64_t row, int64_t x) {
  const int64_t z = extent.depth == 1 ? 0 : row / extent.height;  // Division is slow, and most calls are 2D.
  return {{x, row - z * extent.height, z}, row, extent.width};
}

/// A window's first column, given how many come before it. From the end, the short window is the leftmost.
LF_FN int64_t window_start(int64_t row_length, int64_t ahead, int length, bool from_end) {
  return from_end ? row_length - ahead - length : ahead;
}

template <class Tile>
consteval int loads_at_once() {
  if constexpr (requires { Tile::kLoadsAtOnce; }) return Tile::kLoadsAtOnce;
  return 2;
}

template <class Tile>
class Winners;

/// A ColumnTotal operand in exec().
template <class Op, class Tile>
struct RunningTotal {
  static constexpr bool kIsBound = true;
  Op op;
  Kept<CombinedBy<Op>, Tile>* total;
};

/// What a row program's exec() is given. It is written once: the backend's Tile holds one window of the row
/// and evaluates row values on it, and the Link joins that window to the rest. Expressions are not const, or
/// GCC would keep them in memory, which costs a short row a quarter of its speed.
template <class Tile, class Link, RowKind kKind>
class Row {
  static_assert(AnyTile<Tile> && AnyLink<Link>);

  template <class Value>
  using WidenedOf = Widened<typename decltype(as_passing_expr(std::declval<Value>()))::Value>;

 public:
  /// For the library's own use: how many loads one value is worth having, for the code that they take.
  static constexpr int kLoadsAtOnce = loads_at_once<Tile>();

  LF_FN Row(const Tile& tile, Link link, const Place& place) : tile_(tile), link_(link), place_(place) {}

  [[nodiscard]] LF_FN int64_t index() const { return place_.row_index; }
  [[nodiscard]] LF_FN int64_t length() const { return place_.row_length; }
  /// The row's y and z, and in a kPieces program the piece's first column.
  [[nodiscard]] LF_FN Position position() const {
    return {kKind == RowKind::kPieces ? place_.start.x : 0, place_.start.y, place_.start.z};
  }

  /// Each element's column, as an int32.
  [[nodiscard]] LF_FN Columns columns() const {
    return {{}, static_cast<uint32_t>(place_.start.x), tile_.length()};
  }

  template <class Operand>
  [[nodiscard]] LF_FN auto load(const Operand& operand) const {
    static_assert(
        requires { requires Operand::kReads; },
        "lanefuse: load() takes a Read operand, or one row of a Table");
    return Loaded<Operand>{{}, operand};
  }

  /// Column c gets entry c + shift of a PerRow operand, or zero if there is none.
  template <class Adapter>
  [[nodiscard]] LF_FN auto load(const RowEntries<Adapter>& entries, int64_t shift) const {
    return EntriesFrom<Adapter>{{}, entries, place_.start.x + shift};
  }

  /// Computes a value now, so that it can be used many times.
  template <class Value>
  [[nodiscard]] LF_FN auto keep(Value&& value) {
    auto expr = as_passing_expr(std::forward<Value>(value));
    return Kept<typename decltype(expr)::Value, Tile>([&](auto& kept) { assign(kept, expr); });
  }

  /// Gives a kept value new elements, which may depend on its old ones. So a loop can carry it.
  template <class T, class Value>
  LF_FN void update(Kept<T, Tile>& kept, Value&& value) {
    assign(kept, storable<Holder<T>>(std::forward<Value>(value)));
  }

  /// Rounds a float to a half if the operand holds those. Any other change of type needs a cast.
  template <class Operand, class Value>
  LF_FN void store(const Operand& operand, Value&& value) {
    auto expr = storable<Operand>(std::forward<Value>(value));
    if (!link_.stores()) return;
    tile_.evaluate(expr, [&](const auto& slot, const auto& pack) { operand.store(slot, pack); }, operand);
  }

  template <class Op, class Value>
  LF_FN void store(const RunningTotal<Op, Tile>& running, Value&& value) {
    assign(*running.total,
           applied(running.op, as_expr(*running.total), combinable<Op>(std::forward<Value>(value))));
  }

  /// Stores a value, and keeps it as it was stored: after rounding.
  template <class Operand, class Value>
  [[nodiscard]] LF_FN auto store_keep(const Operand& operand, Value&& value) {
    auto expr = storable<Operand>(std::forward<Value>(value));
    return Kept<typename Operand::Value, Tile>([&](auto& kept) {
      if (!link_.computes()) return;
      const bool stores = link_.stores();
      const auto sink = [&](const auto& slot, const auto& pack) {
        kept.packs[slot.index] = pack;
        if (stores) operand.store(slot, pack);
      };
      tile_.evaluate(expr, sink, operand);
    });
  }

  /// Stores one scalar in a PerRow operand. An index outside it stores nothing.
  template <class Adapter, class T>
  LF_FN void store_at(const RowEntries<Adapter>& entries, int64_t index, T value) {
    check_store<Adapter, T>();
    const bool is_first = kKind == RowKind::kPieces || place_.start.x == 0;
    if (link_.stores() && is_first && tile_.is_leader() && entries.contains(index)) {
      entries.adapter.put(index, lanefuse::cast<typename Adapter::Value>(value));
    }
  }

  /// The same for each column. No two may name one entry.
  template <class Adapter, RowValue Indices, class Value>
  LF_FN void store_at(const RowEntries<Adapter>& entries, Indices&& indices, Value&& value) {
    auto places = as_passing_expr(std::forward<Indices>(indices));
    static_assert(std::integral<typename decltype(places)::Value>,
                  "lanefuse: indices are integers; cast them");
    auto expr = storable<Adapter>(std::forward<Value>(value));
    if (!link_.stores()) return;
    tile_.evaluate(
        places, [&](const auto& slot, const auto& pack) { scatter(entries, slot, pack, expr); }, expr);
  }

  template <AssociativeOperation Op, class Value>
  [[nodiscard]] LF_FN CombinedBy<Op> reduce(const Op& op, Value&& value) {
    check_reduces();
    auto expr = combinable<Op>(std::forward<Value>(value));
    if constexpr (!kIsFloatProduct<Op>) {
      return link_.reduce(op, tile_, [&]() LANEFUSE_DETAIL_INLINE { return tile_.root(op, expr); });
    } else if constexpr (AnyPixel<CombinedBy<Op>>) {
      return generate_pixel<kChannelsOf<CombinedBy<Op>>>([&](int c) LANEFUSE_DETAIL_INLINE {
        return reduce(Product<float>{}, applied(PickChannel{c}, expr));
      });
    } else {
      return FromScaled<float>{}.exec(reduce(ScaledProduct<float>{}, applied(ToScaled<float>{}, expr)));
    }
  }

  /// The sum of a comparison is a count.
  template <class Value>
  [[nodiscard]] LF_FN auto sum(Value&& value) {
    using Term = WidenedOf<Value>;
    using T = std::conditional_t<std::same_as<ChannelOf<Term>, bool>, WithChannel<Term, int32_t>, Term>;
    return sum_as<T>(std::forward<Value>(value));
  }
  /// Integers are summed in 64 bits.
  template <class Value>
  [[nodiscard]] LF_FN auto mean(Value&& value) {
    using Term = WidenedOf<Value>;
    using Channel = ChannelOf<Term>;
    using Total = std::conditional_t<std::same_as<Channel, bool>, int32_t,
                                     std::conditional_t<OneOf<Channel, int32_t, uint32_t>, int64_t, Channel>>;
    return lanefuse::cast<float>(sum_as<WithChannel<Term, Total>>(std::forward<Value>(value))) /
           static_cast<float>(kKind == RowKind::kPieces ? tile_.length() : length());
  }
  template <class Value>
  [[nodiscard]] LF_FN auto max(Value&& value) {
    return extreme<Max>(std::forward<Value>(value));
  }
  template <class Value>
  [[nodiscard]] LF_FN auto min(Value&& value) {
    return extreme<Min>(std::forward<Value>(value));
  }

  /// The first column that holds the maximum, which is NaN if there is one.
  template <class Value>
  [[nodiscard]] LF_FN ArgMax<WidenedOf<Value>> arg_max(Value&& value) {
    const auto kept = keep(std::forward<Value>(value));
    const auto best = max(kept);
    const int32_t none = Min<int32_t>{}.identity();
    const auto columns = lanefuse::select(kept == best || lanefuse::is_nan(kept), window_columns(), none);
    return {best, link_.reduce(Min<int64_t>{}, tile_, [&] {
              const int32_t column = tile_.root(Min<int32_t>{}, columns);
              return column == none ? Min<int64_t>{}.identity() : place_.start.x + column;
            })};
  }

  /// One element, or zero if the row has no such column.
  template <class Value>
  [[nodiscard]] LF_FN auto at(Value&& value, int64_t column) {
    using T = WidenedOf<Value>;
    check_words<T>();
    const auto own =
        static_cast<int32_t>(lanefuse::clamp(column - place_.start.x, -1, int64_t{tile_.length()}));
    const auto& kept = held(std::forward<Value>(value));
    return lanefuse::bit_cast<T>(
        sum(lanefuse::select(window_columns() == own, lanefuse::bit_cast<int32_t>(kept), 0)));
  }

  /// The k-th greatest float and its column, in top_k()'s order. k counts from 1, and is cut to the length.
  template <class Value>
  [[nodiscard]] LF_FN ArgMax<float> kth(Value&& value, int64_t k) {
    const auto ranks = keep(applied(Rank{}, combinable<Max<float>>(std::forward<Value>(value))));
    const int64_t count =
        kKind == RowKind::kPieces ? tile_.length() : lanefuse::min(length(), int64_t{kLastPlace});
    const auto [rank, place] = kth_rank(*this, ranks, static_cast<int32_t>(lanefuse::clamp(k, 1, count)));
    if (place == kLastPlace)
      return {Rank::value_of(rank), max(lanefuse::select(ranks == rank, columns(), -1))};
    const auto ties = scan(Sum<int32_t>{}, lanefuse::select(ranks == rank, 1, 0));
    return {Rank::value_of(rank), min(lanefuse::select(ties == place, columns(), INT32_MAX))};
  }

  /// Gives each column the result for its own run of kRun columns, as a kept value.
  template <int kRun, AssociativeOperation Op, class Value>
  [[nodiscard]] LF_FN auto reduce_runs(const Op& op, Value&& value) {
    check_reduces();
    static_assert(
        std::has_single_bit(unsigned{kRun}) && kRun <= kLongestRun,
        "lanefuse: a run is a power of two up to 128; for others, reshape the views into rows of runs");
    const auto& kept = held(std::forward<Value>(value));
    return combined_in_columns(op, combinable<Op>(kept),
                               [&](const auto& joining, const auto& expr, auto& results) {
                                 tile_.template run_nodes<kRun>(joining, expr, results);
                               });
  }

  /// Combines each element with all before it, as a kept value. The bits are execute_scan's.
  template <AssociativeOperation Op, class Value>
  [[nodiscard]] LF_FN auto scan(const Op& op, Value&& value, bool exclusive = false) {
    check_reduces();
    const auto& kept = held(std::forward<Value>(value));
    return combined_in_columns(
        op, combinable<Op>(kept),
        [&]<class Joining, class Expr>(const Joining& joining, const Expr& expr, auto& results) {
          RowCarry<std::remove_reference_t<Link>, Tile> carry{&link_, &tile_};
          using Prefixes = PackPrefixes<Joining, decltype(tile_.pack_prefixes(joining, expr, carry))>;
          const Prefixes prefixes{joining, exclusive, tile_.pack_prefixes(joining, expr, carry)};
          assign(results, Scanned<Expr, Prefixes>{{}, expr, &prefixes});
        });
  }

  /// Columns 0 and 1 trade places, then 2 and 3, and so on. An odd row's last gets zero.
  template <class Value>
  [[nodiscard]] LF_FN auto neighbour(Value&& value) {
    check_words<WidenedOf<Value>>();
    const auto& kept = held(std::forward<Value>(value));
    return keep(SwappedPairs<decltype(as_expr(kept))>{{}, as_expr(kept), tile_.length()});
  }

  /// The two halves of the first `span` columns trade places, and later columns stay.
  template <class Value>
  [[nodiscard]] LF_FN auto other_half(Value&& value, int64_t span) {
    return moved(std::forward<Value>(value), OtherHalfOf{within_reach(span / 2)});
  }
  template <class Value>
  [[nodiscard]] LF_FN auto other_half(Value&& value) {
    return other_half(std::forward<Value>(value), length());
  }

  /// Column c gets the element of column c - by, or zero if there is none.
  template <class Value>
  [[nodiscard]] LF_FN auto shift(Value&& value, int64_t by) {
    return moved(std::forward<Value>(value), ShiftedBy{within_reach(by)});
  }

  /// term(0) + term(1) + ..., column by column and in that order, as a kept float. Several terms' loads are
  /// in flight at once, which a loop around keep() would not give.
  template <class Term>
  [[nodiscard]] LF_FN auto sum_terms(int64_t count, const Term& term) {
    return Kept<float, Tile>([&](auto& total) {
      assign(total, as_expr(0.0F));
      int64_t done = 0;
      for (; done + 8 <= count; done += 8) add_terms(total, term, done, std::make_integer_sequence<int, 8>{});
      for (; done + 2 <= count; done += 2) add_terms(total, term, done, std::make_integer_sequence<int, 2>{});
      if (done < count) add_terms(total, term, done, std::make_integer_sequence<int, 1>{});
    });
  }

  /// The k greatest floats as a short row of their own, best first. Ties go to the lower column, and NaN
  /// beats every number. k is cut to kMaxSelected and to the row's length.
  template <class Value>
  [[nodiscard]] LF_FN auto top_k(Value&& value, int k) {
    return winners(std::forward<Value>(value), lanefuse::min(k, tile_.length()), AllColumns{});
  }

  /// The same among the best runs of columns alone. k is cut to the number of columns in play.
  template <class Value>
  [[nodiscard]] LF_FN auto top_k(Value&& value, int k, const BestRuns& runs) {
    const RunFilter filter(runs, tile_.length());
    return winners(std::forward<Value>(value), lanefuse::min(k, tile_.length() - filter.dropped_columns()),
                   filter);
  }

 protected:
  /// Stands for a kept value where an operand's type is checked.
  template <class T>
  struct Holder {
    using Value = T;
    static constexpr bool kReads = false;
  };

  static consteval void check_reduces() {
    static_assert(kKind != RowKind::kColumnwise, "lanefuse: a kColumnwise program can't reduce its row");
  }

  template <class T>
  static consteval void check_words() {
    static_assert(OneOf<T, float, int32_t, uint32_t>,
                  "lanefuse: only floats and 32-bit integers move between columns; cast the value");
  }

  [[nodiscard]] LF_FN Columns window_columns() const { return {{}, 0, tile_.length()}; }

  static LF_FN int within_reach(int64_t distance) {
    return static_cast<int>(lanefuse::clamp(distance, -kPieceLength, +kPieceLength));
  }

  /// The value kept and widened. It is not copied if it is both already.
  template <class Value>
  LF_FN decltype(auto) held(Value&& value) {
    if constexpr (std::same_as<std::remove_cvref_t<Value>, Kept<WidenedOf<Value>, Tile>>) {
      return std::as_const(value);
    } else {
      return keep(applied(Cast<WidenedOf<Value>>{}, as_passing_expr(std::forward<Value>(value))));
    }
  }

  template <class Value, class Move>
  LF_FN auto moved(Value&& value, const Move& move) {
    static_assert(kKind == RowKind::kShort,
                  "lanefuse: shift() and other_half() need 'static constexpr auto kKind = "
                  "lanefuse::RowKind::kShort;'; in longer rows, use row.load(s, shift) of a PerRow operand");
    check_words<WidenedOf<Value>>();
    const auto& kept = held(std::forward<Value>(value));
    return keep(Moved<WidenedOf<Value>, Move>{{}, tile_.staged(kept), tile_.length(), move});
  }

  /// Keeps what `fill(op, expr, results)` gives. A product of floats has its exponent carried apart.
  template <class Op, class Expr, class Fill>
  LF_FN auto combined_in_columns(const Op& op, const Expr& expr, const Fill& fill) {
    using T = CombinedBy<Op>;
    if constexpr (kIsCarriedWider<Op>) {
      const auto wider = combined_in_columns(joining(op), applied(typename Carried<Op>::In{}, expr), fill);
      return keep(applied(typename Carried<Op>::Out{}, as_expr(wider)));
    } else {
      return Kept<T, Tile>([&](auto& results) {
        if (link_.computes()) fill(op, expr, results);
      });
    }
  }

  template <class T, class Value>
  LF_FN T sum_as(Value&& value) {
    return reduce(Sum<T>{}, applied(Cast<T>{}, as_passing_expr(std::forward<Value>(value))));
  }

  template <class Operand, class From>
  static consteval void check_store() {
    static_assert(
        requires { requires !Operand::kReads; },
        "lanefuse: store() takes a Write operand, or one row of a Table");
    using To = typename Operand::Value;
    static_assert(OneOf<To, From, Widened<From>> ||
                      (HalfFloat<ChannelOf<To>> && std::same_as<Widened<From>, Widened<To>>),
                  "lanefuse: the value's type is not the one that this operand holds; cast it");
  }

  template <class Operand, class Value>
  static LF_FN auto storable(Value&& value) {
    auto expr = as_passing_expr(std::forward<Value>(value));
    check_store<Operand, typename decltype(expr)::Value>();
    return applied(Cast<typename Operand::Value>{}, expr);
  }

  template <class Op, class Value>
  static LF_FN auto combinable(Value&& value) {
    using T = CombinedBy<Op>;
    static_assert(std::same_as<WidenedOf<Value>, T>,
                  "lanefuse: the value's type is not the one that is combined; cast it");
    (void)check_compute<Op, T, T>();
    return applied(Cast<T>{}, as_passing_expr(std::forward<Value>(value)));
  }

  template <template <class> class Op, class Value>
  LF_FN auto extreme(Value&& value) {
    if constexpr (std::same_as<WidenedOf<Value>, float>) {
      return reduce(EitherZero<Op<float>>{}, std::forward<Value>(value)) + 0.0F;  // -0 + 0 is +0.
    } else {
      return reduce(Op<WidenedOf<Value>>{}, std::forward<Value>(value));
    }
  }

  template <class Value, class Filter>
  LF_FN auto winners(Value&& value, int k, const Filter& filter) {
    static_assert(kKind == RowKind::kSelecting,
                  "lanefuse: top_k() needs 'static constexpr auto kKind = lanefuse::RowKind::kSelecting;'");
    auto expr = combinable<Max<float>>(std::forward<Value>(value));
    return Winners<typename Tile::Short>(tile_, expr, lanefuse::max(0, lanefuse::min(k, kMaxSelected)),
                                         filter, place_);
  }

  template <class T, class Expr>
  LF_FN void assign(Kept<T, Tile>& kept, const Expr& expr) {
    if (!link_.computes()) return;
    tile_.evaluate(expr, [&](const auto& slot, const auto& pack) { kept.packs[slot.index] = pack; });
  }

  template <class Term, int... kOffset>
  LF_FN void add_terms(Kept<float, Tile>& total, const Term& term, int64_t first,
                       std::integer_sequence<int, kOffset...> /*offsets*/) {
    assign(total, (total + ... + term(first + kOffset)));
  }

  Tile tile_;
  Link link_;
  Place place_;

  friend struct TransformDPP;
  template <TF>
  friend struct PerPlaneDPP;
  template <TF, class>
  friend struct RowsInTurn;
};

}  // namespace detail
}  // namespace lanefuse
