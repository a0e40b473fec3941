#pragma once

#include <lanefuse/core/execution_model/concepts.h>
#include <lanefuse/core/execution_model/operations/operands.h>
#include <lanefuse/core/execution_model/reduce/ranking.h>
#include <lanefuse/core/execution_model/row/links.h>
#include <lanefuse/core/execution_model/row/row_value.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>
#include <lanefuse/core/math/scaled.h>

namespace lanefuse {

/// What a row program needs of its row. It says so with `static constexpr auto kKind = ...;`.
enum class RowKind : uint8_t {
  kReducing,    ///< The default: anything but top_k, on rows of any length.
  kColumnwise,  ///< No reductions, so a row may be spread over many threads or blocks.
  kSelecting,   ///< top_k too, on rows of at most 1024.
};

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
class Winners;

/// What a row program's exec() is given. It is written once: the backend's Tile holds one window of the row
/// and evaluates row values on it, and the Link joins that window to the rest. Expressions are not const, or
/// GCC would keep them in memory, which costs a short row a quarter of its speed.
template <class Tile, class Link, RowKind kKind>
class Row {
  static_assert(AnyTile<Tile> && AnyLink<Link>);

  template <class Value>
  using WidenedOf = Widened<typename decltype(as_passing_expr(std::declval<Value>()))::Value>;

 public:
  LF_FN Row(const Tile& tile, Link link, const Place& place) : tile_(tile), link_(link), place_(place) {}

  [[nodiscard]] LF_FN int64_t index() const { return place_.row_index; }
  [[nodiscard]] LF_FN int64_t length() const { return place_.row_length; }

  template <class Operand>
  [[nodiscard]] LF_FN auto load(const Operand& operand) const {
    static_assert(
        requires { requires Operand::kReads; },
        "lanefuse: load() takes a Read operand, or one row of a Table");
    return Loaded<Operand>{{}, operand};
  }

  /// Computes a value now, so that it can be used many times.
  template <class Value>
  [[nodiscard]] LF_FN auto keep(Value&& value) {
    auto expr = as_passing_expr(std::forward<Value>(value));
    return Kept<typename decltype(expr)::Value, Tile>([&](auto& kept) { assign(kept, expr); });
  }

  /// Rounds a float to a half if the operand holds those. Any other change of type needs a cast.
  template <class Operand, class Value>
  LF_FN void store(const Operand& operand, Value&& value) {
    auto expr = storable<Operand>(std::forward<Value>(value));
    if (!link_.stores()) return;
    tile_.evaluate(expr, [&](const auto& slot, const auto& pack) { operand.store(slot, pack); }, operand);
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
    if (link_.stores() && place_.start.x == 0 && tile_.is_leader() && entries.contains(index)) {
      entries.adapter.put(index, lanefuse::cast<typename Adapter::Value>(value));
    }
  }

  template <AssociativeOperation Op, class Value>
  [[nodiscard]] LF_FN CombinedBy<Op> reduce(const Op& op, Value&& value) {
    static_assert(kKind != RowKind::kColumnwise, "lanefuse: a kColumnwise program can't reduce its row");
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
           static_cast<float>(length());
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
    const auto columns = lanefuse::select(kept == best || lanefuse::is_nan(kept), WindowColumn{}, none);
    return {best, link_.reduce(Min<int64_t>{}, tile_, [&] {
              const int32_t column = tile_.root(Min<int32_t>{}, columns);
              return column == none ? Min<int64_t>{}.identity() : place_.start.x + column;
            })};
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
};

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
  LF_FN void store(const RowEntries<Adapter>& entries, Value&& value) {
    const auto fitting = static_cast<int>(lanefuse::min(this->length(), entries.size));
    Base(this->tile_.shortened(fitting), {}, this->place_).store(entries.adapter, std::forward<Value>(value));
  }

  Kept<float, Tile> values;
  Kept<int32_t, Tile> columns;
  float greatest;  ///< The first of the values.
};

template <class Program>
consteval RowKind kind_of() {
  if constexpr (requires { Program::kKind; }) {
    return Program::kKind;
  } else {
    return RowKind::kReducing;
  }
}

template <class Tile>
concept PrefetchesReads = Tile::kPrefetchesReads;

/// A tile may start on a Read's memory while the later operands are still being bound.
template <TF kFusion, class Tile, class Operand>
LF_FN decltype(auto) bind_and_prefetch(const Operand& operand, Position start) {
  if constexpr (MemoryTraits<Operand>::kReads && PrefetchesReads<Tile>) {
    auto adapter = bind_to_window<kFusion>(operand, start);
    Tile::prefetch_read(adapter);
    return adapter;
  } else {
    return bind_to_window<kFusion>(operand, start);
  }
}

template <bool kFits>
consteval void check_parameters() {
  static_assert(kFits,
                "lanefuse: a row program needs a const exec() with a parameter for the row and one for each "
                "operand; nvcc takes at most nine that are auto, so write the others as "
                "'template <class A, class B> LF_FN void exec(auto& row, ..., A a, B b) const'");
}

template <class Program, class Row, class... Bound>
concept Runs = requires(const Program& program, Row& row) { program.exec(row, std::declval<Bound>()...); };

template <class Program, class Row, class... Bound>
LF_FN void run_program(const Program& program, Row& row, Bound&&... operands) {
  check_parameters<Runs<Program, Row, Bound...>>();
  if constexpr (Runs<Program, Row, Bound...>) program.exec(row, std::forward<Bound>(operands)...);
}

/// Runs a program on one window.
template <TF kFusion, class Link, class Tile, class Program, class... Operands>
LF_FN void run_window(const Tile& tile, Link link, const Place& place, const Program& program,
                      const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  if constexpr (kFusion == TF::ENABLED) static_assert(WideSimd<typename Tile::Simd>);
  if constexpr (kKind != RowKind::kColumnwise) static_assert(ReducingTile<Tile> && ReducingLink<Link, Tile>);
  if constexpr (kKind == RowKind::kSelecting) static_assert(SelectingTile<Tile, AllColumns>);
  Row<Tile, Link, kKind> row(tile, link, place);
  [[maybe_unused]] const Blame<Program> blame{};
  run_program(program, row, bind_and_prefetch<kFusion, Tile>(operands, place.start)...);
}

}  // namespace detail
}  // namespace lanefuse
