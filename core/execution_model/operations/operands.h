#pragma once

#include <lanefuse/core/execution_model/operations/irregular_loads.h>

// The operands of a row program, and what they become inside its exec().

namespace lanefuse {

/// Marks a Read or Write that has its own number of values for each row, such as a scale or K weights. For
/// rows of shape [..., N] it has shape [..., K], or just [...] for one value each.
template <class Op>
struct PerRow {
  Op op;
};
template <class Op>
PerRow(Op) -> PerRow<Op>;

/// Marks a two-dimensional Read or Write whose rows the program picks by index.
template <class Op>
struct Table {
  Op op;
};
template <class Op>
Table(Op) -> Table<Op>;

/// The same for one of more dimensions. The program picks a plane, as a Position's z counts them, and then
/// a row.
template <class Op>
struct Tables {
  Op op;
};
template <class Op>
Tables(Op) -> Tables<Op>;

/// Marks a Read or Write that a call may leave out, so that one kernel serves both cases.
template <class Op>
struct Optional {
  Op op;
  bool present;
};
template <class Op>
Optional(Op, bool) -> Optional<Op>;

namespace detail {

template <class Operand>
inline constexpr bool kIsPerRow = false;
template <class Op>
inline constexpr bool kIsPerRow<PerRow<Op>> = true;

template <class Operand>
inline constexpr bool kIsTables = false;
template <class Op>
inline constexpr bool kIsTables<Tables<Op>> = true;

template <class Operand>
inline constexpr bool kIsTable = kIsTables<Operand>;
template <class Op>
inline constexpr bool kIsTable<Table<Op>> = true;

template <class Operand>
inline constexpr bool kIsOptional = false;
template <class Op>
inline constexpr bool kIsOptional<Optional<Op>> = true;

template <class Operand>
LF_FN bool is_present(const Operand& operand) {
  if constexpr ((kIsOptional<Operand> || kIsTable<Operand>) && requires { operand.present; }) {
    return operand.present;
  } else {
    return true;
  }
}

template <class Operand>
LF_FN const auto& unmarked(const Operand& operand) {
  if constexpr (kIsPerRow<Operand> || kIsTable<Operand> || kIsOptional<Operand>) {
    return operand.op;
  } else {
    return operand;
  }
}

template <class Operand>
using Unmarked = std::remove_cvref_t<decltype(unmarked(std::declval<const Operand&>()))>;

/// Negative indices wrap to huge ones, so one comparison does.
LF_FN bool is_below(int64_t index, int64_t size) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(size);
}

/// A PerRow operand in exec(). Values outside it read as zero.
template <class Adapter>
struct RowEntries {
  static constexpr bool kIsBound = true;
  Adapter adapter;
  int64_t size;

  LF_FN typename Adapter::Value operator[](int64_t index) const {
    return contains(index) ? adapter.get(index) : typename Adapter::Value{};
  }
  /// The entry at each column's own index.
  template <RowValue Indices>
  LF_FN auto operator[](Indices&& indices) const {
    return lanefuse::apply(Lookup{*this}, std::forward<Indices>(indices));
  }
  [[nodiscard]] LF_FN bool contains(int64_t index) const { return is_below(index, size); }

 private:
  struct Lookup {
    RowEntries entries;

    template <class V>
      requires std::integral<Lane<V>>
    [[nodiscard]] LF_FN auto exec(V index) const {
      if constexpr (Vector<V>) {
        using Found = decltype(lanewise_exec(*this, index));
        return any_lane(index >= 0) ? lanewise_exec(*this, index) : Found(typename Adapter::Value{});
      } else {
        return entries[index];
      }
    }
  };
};

/// An optional that always has its value. Compilers leave a real one in memory.
template <class T>
struct Always {
  T value;

  LF_FN const T* operator->() const { return &value; }
};

// NOLINTBEGIN(bugprone-unchecked-optional-access): a row that is present has an adapter.
/// An Optional operand in exec(), or one row of a Table. If it is absent, it reads as zeros and drops what is
/// stored.
template <class Op, TF kFusion>
class MaybeRow : public AdapterTypes<Op> {
  using Adapter = ThreadFusionAdapter<Op, kFusion>;

  /// Making some adapters only computes an address. Others ask the Operation, which may expect a real row.
  static LF_FN auto adapt(const Op& op, Position start, bool present) {
    if constexpr (kIsPitched<Op>) {
      return Always<Adapter>{{op, start}};
    } else if constexpr (Direct<Op> || RepeatsAView<Op>) {
      return Always<Adapter>{{op, {present ? start.x : 0, present ? start.y : 0, present ? start.z : 0}}};
    } else {
      return present ? std::optional(Adapter(op, start)) : std::nullopt;
    }
  }

 public:
  LF_FN MaybeRow(const Op& op, Position start, bool present)
      : adapter_(adapt(op, start, present)), present_(present) {}

  LF_FN explicit operator bool() const { return present_; }

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return !present_ || adapter_->template is_wide<Simd>(x, count);
  }

  template <class Slot>
  [[nodiscard]] LF_FN auto load(Slot slot) const {
    using Simd = typename Slot::Simd;
    if constexpr (Slot::kWhole && !kChecked &&
                  requires { present_ ? adapter_->first() : Simd::template zeros<ValueOf<Op>>(); }) {
      return Simd::load((present_ ? adapter_->first() : Simd::template zeros<ValueOf<Op>>()) + slot.x, true);
    } else {
      if (!kIsPitched<Op> && !present_) return Simd::broadcast(ValueOf<Op>{});
      if (!present_) slot.count = 0;
      return adapter_->load(slot);
    }
  }

  template <class Simd>
    requires Expands<Op> && (kFusion == TF::ENABLED)
  LF_FN void expand(ValueOf<Op>* to, int length) const {
    present_ ? adapter_->template expand<Simd>(to, length) : void(std::fill_n(to, length, ValueOf<Op>{}));
  }

  LF_FN void store(const auto& slot, const auto& pack) const {
    if (present_) adapter_->store(slot, pack);
  }

 private:
  decltype(adapt(std::declval<const Op&>(), Position{}, true)) adapter_;
  bool present_;
};
// NOLINTEND(bugprone-unchecked-optional-access)

/// A Table operand in exec().
template <class Op, TF kFusion>
struct TableRows {
  static constexpr bool kIsBound = true;
  const Op* op;
  int64_t window_start;
  int64_t plane = 0;
  bool exists = true;

  LF_FN MaybeRow<Op, kFusion> operator[](int64_t index) const {
    return {*op, {window_start, index, plane}, contains(index)};
  }
  [[nodiscard]] LF_FN bool contains(int64_t index) const {
    return exists && is_below(index, extent_of(*op).height);
  }
};

/// A Tables operand in exec().
template <class Op, TF kFusion>
struct TablePlanes {
  static constexpr bool kIsBound = true;
  const Op* op;
  int64_t window_start;

  LF_FN TableRows<Op, kFusion> operator[](int64_t plane) const {
    return {op, window_start, plane, contains(plane)};
  }
  [[nodiscard]] LF_FN bool contains(int64_t plane) const { return is_below(plane, extent_of(*op).depth); }
};

/// Ties an operand to the window that begins at `start`. A chain's other steps pass through.
template <TF kFusion, class Operand>
LF_FN decltype(auto) bind_to_window(const Operand& operand, Position start) {
  using Op = Unmarked<Operand>;
  if constexpr (kIsPerRow<Operand>) {
    return RowEntries<ThreadFusionAdapter<Op, kFusion>>{{operand.op, {0, start.y, start.z}},
                                                        extent_of(operand.op).width};
  } else if constexpr (kIsTables<Operand>) {
    return TablePlanes<Op, kFusion>{&operand.op, start.x};
  } else if constexpr (kIsTable<Operand>) {
    return TableRows<Op, kFusion>{&operand.op, start.x};
  } else if constexpr (kIsOptional<Operand>) {
    return MaybeRow<Op, kFusion>(operand.op, start, operand.present);
  } else {
    return adapted<kFusion>(operand, start);
  }
}

/// What the operands move in packs. A PerRow moves single values.
template <class... Operands>
inline constexpr Traffic kTrafficOf =
    ((kIsPerRow<Operands> ? Traffic{} : traffic_of<Unmarked<Operands>>()) | ...);

}  // namespace detail
}  // namespace lanefuse
