#pragma once

#include <lanefuse/core/execution_model/thread_fusion.h>

// The operands of a row program, and what they become inside its exec().

namespace lanefuse {

/// Marks a Read or Write that has its own number of values for each row, such as a scale or K weights.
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

namespace detail {

template <class Operand>
inline constexpr bool kIsPerRow = false;
template <class Op>
inline constexpr bool kIsPerRow<PerRow<Op>> = true;

template <class Operand>
inline constexpr bool kIsTable = false;
template <class Op>
inline constexpr bool kIsTable<Table<Op>> = true;

template <class Operand>
LF_FN const auto& unmarked(const Operand& operand) {
  if constexpr (kIsPerRow<Operand> || kIsTable<Operand>) {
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
  Adapter adapter;
  int64_t size;

  LF_FN typename Adapter::Value operator[](int64_t index) const {
    return contains(index) ? adapter.get(index) : typename Adapter::Value{};
  }
  [[nodiscard]] LF_FN bool contains(int64_t index) const { return is_below(index, size); }
};

/// A Table operand in exec(). A row outside it reads as zeros and drops what is stored.
template <class Op, TF kFusion>
struct TableRows {
  const Op* op;
  int64_t window_start;

  LF_FN ThreadFusionAdapter<Op, kFusion, true> operator[](int64_t index) const {
    return {*op, {window_start, index, 0}, contains(index)};
  }
  [[nodiscard]] LF_FN bool contains(int64_t index) const { return is_below(index, extent_of(*op).height); }
};

/// Ties an operand to the window that begins at `start`. A chain's other steps pass through.
template <TF kFusion, class Operand>
LF_FN decltype(auto) bind_to_window(const Operand& operand, Position start) {
  using Op = Unmarked<Operand>;
  if constexpr (kIsPerRow<Operand>) {
    return RowEntries<ThreadFusionAdapter<Op, kFusion>>{{operand.op, {0, start.y, start.z}},
                                                        extent_of(operand.op).width};
  } else if constexpr (kIsTable<Operand>) {
    return TableRows<Op, kFusion>{&operand.op, start.x};
  } else if constexpr (Accesses<Op>) {
    return ThreadFusionAdapter<Op, kFusion>(operand, start);
  } else {
    return operand;
  }
}

/// Whether lowered() may be used, given that rows are whole packs long.
template <class Simd, class Operand>
bool can_lower(const Operand& operand) {
  if constexpr (!Direct<Unmarked<Operand>>) {
    return true;
  } else if constexpr (kIsPerRow<Operand>) {
    return has_small_pitches(operand.op);
  } else {
    return has_small_pitches(unmarked(operand)) && is_wide_throughout<Simd>(unmarked(operand));
  }
}

/// The operand with its view replaced by a Pitched.
template <class Operand>
auto lowered(const Operand& operand) {
  if constexpr (!Direct<Unmarked<Operand>>) {
    return operand;
  } else if constexpr (kIsPerRow<Operand>) {
    return PerRow{pitched(operand.op)};
  } else if constexpr (kIsTable<Operand>) {
    return Table{pitched(operand.op)};
  } else {
    return pitched(operand);
  }
}

/// The size of the elements that an operand moves in packs, or 0 if it moves none.
template <class Operand>
consteval size_t packed_element_size() {
  if constexpr (Accesses<Unmarked<Operand>> && !kIsPerRow<Operand>) {
    return sizeof(ValueOf<Unmarked<Operand>>);
  } else {
    return 0;
  }
}

}  // namespace detail
}  // namespace lanefuse
