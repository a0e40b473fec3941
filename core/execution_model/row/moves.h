#pragma once

#include <lanefuse/core/execution_model/operations/operands.h>

// Row values whose elements come from other columns.

namespace lanefuse::detail {

/// Where a column takes its value from. `is_run(x, count)` says that so many from x on stay neighbours.
struct ShiftedBy {
  int by;

  [[nodiscard]] LF_FN int source(int x) const { return x - by; }
  [[nodiscard]] static LF_FN bool is_run(int /*x*/, int /*count*/) { return true; }
};

struct OtherHalfOf {
  int half;

  [[nodiscard]] LF_FN int source(int x) const { return x < half ? x + half : x < 2 * half ? x - half : x; }
  [[nodiscard]] LF_FN bool is_run(int /*x*/, int count) const { return half % count == 0; }
};

/// Of a row that a Tile has staged. A source outside it gives zero.
template <class T, class Move>
struct Moved : OnChip {
  using Value = T;
  const T* staged;
  int length;
  Move move;

  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    if constexpr (Simd::kWidth > 1) {
      const int first = move.source(slot.x);
      if (move.is_run(slot.x, Simd::kWidth) && first >= 0 && first + Simd::kWidth <= length &&
          Simd::can_load_staged(first))
        return Simd::load_staged(staged + first);
    }
    return Simd::template generate<T>([&](int lane) {
      const int source = move.source(slot.x + lane);
      return source >= 0 && source < length ? staged[source] : T{};
    });
  }
};

/// Of a kept value. Windows and packs start at even columns, so a pair is never apart.
template <class Reference>
struct SwappedPairs : OnChip {
  using Value = typename Reference::Value;
  Reference kept;
  int length;

  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    if constexpr (Simd::kWidth == 1) {
      return (slot.index ^ 1) < length ? kept.kept[slot.index ^ 1] : Value{};
    } else {
      const auto swapped = Simd::swapped_pairs(kept.at(slot));
      if (length % 2 == 0) return swapped;
      const auto is_paired =
          Simd::map(IsBelow{}, Columns{{}, 0, length}.at(slot), Simd::broadcast(length - 1));
      return Simd::map(Select{}, is_paired, swapped, Simd::broadcast(Value{}));
    }
  }
};

/// A PerRow operand's entries, from `first` on.
template <class Adapter>
struct EntriesFrom : WholeRow {
  using Value = typename Adapter::Value;
  static constexpr bool kReadsMemory = true;
  RowEntries<Adapter> entries;
  int64_t first;

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int /*x*/, int /*count*/) const {
    return true;
  }
  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    return load_anywhere<typename Slot::Simd>(entries.adapter, first + slot.x, entries.size);
  }
  template <class Simd>
  LF_FN void expand(Value* to, int length) const {
    const int64_t begin = std::clamp<int64_t>(-first, 0, length);
    const int64_t end = std::clamp<int64_t>(entries.size - first, begin, length);
    std::fill(to, to + begin, Value{});
    copy_elements<Simd>(entries.adapter, first + begin, to + begin, static_cast<int>(end - begin));
    std::fill(to + end, to + length, Value{});
  }
};

/// Stores the lanes of a pack at their own indices among a PerRow operand's entries.
template <class Adapter, class Slot, class Indices, class Expr>
LF_FN void scatter(const RowEntries<Adapter>& entries, const Slot& slot, const Indices& indices,
                   const Expr& expr) {
  using Simd = typename Slot::Simd;
  if constexpr (Vector<Indices>) {
    if (!any_lane(indices >= 0)) return;
  }
  std::array<typename Adapter::Value, Simd::kWidth> values;
  Simd::for_each_lane(expr.at(slot), [&](int lane, const auto& value) { values[lane] = value; });
  Simd::for_each_lane(indices, [&](int lane, int64_t index) {
    if (lane < slot.count && entries.contains(index)) entries.adapter.put(index, values[lane]);
  });
}

}  // namespace lanefuse::detail
