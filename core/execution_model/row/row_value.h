#pragma once

#include <lanefuse/core/error.h>
#include <lanefuse/core/execution_model/operations/operation.h>
#include <lanefuse/core/execution_model/row/value_list.h>
#include <lanefuse/core/math/associative.h>

// A row value stands for one element in each column, and is computed only when the row stores, keeps or
// reduces it. Each kind has a Value type, is_wide() as the adapter has it, and at(slot), which gives a pack.
// It may have the adapter's expand() too.

namespace lanefuse::detail {

/// What all row values share: a plain message where one is taken for something else. Only for a
/// function that is constexpr or returns auto does nvcc name the line that called it.
struct WholeRow {
  template <OneOf<float, bool> Scalar>
  LF_FN constexpr operator Scalar() const {
    static_assert(kNever<Scalar>,
                  "lanefuse: this value is a whole row, so it is no scalar, condition or argument of a std:: "
                  "function; use lanefuse's functions, lanefuse::select or a reduction");
    return {};
  }

  template <class Used = void>
  LF_FN auto operator[](int64_t /*index*/) const {
    static_assert(kNever<Used>, "lanefuse: a row value can't be indexed; write row.at(value, column)");
    return 0.0F;
  }
};

/// The part that all row values without a load share.
struct OnChip : WholeRow {
  static constexpr bool kReadsMemory = false;

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int /*x*/, int /*count*/) const {
    return true;
  }
};

template <class T>
struct Constant : OnChip {
  using Value = T;
  T value;

  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& /*slot*/) const {
    return Slot::Simd::broadcast(value);
  }
};

/// A pack that is at hand already.
template <class T, class Pack>
struct Given : OnChip {
  using Value = T;
  Pack pack;

  template <class Slot>
  [[nodiscard]] LF_FN Pack at(const Slot& /*slot*/) const {
    return pack;
  }
};

/// Counts a window's elements from `first`. Lanes past the end repeat the last, as they do in a load.
struct Columns : OnChip {
  using Value = int32_t;
  uint32_t first;
  int length;

  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    using Simd = typename Slot::Simd;
    int x = slot.x;  // NOLINT(misc-const-correctness): only a GPU changes it.
    if constexpr (requires { Simd::afresh(x); }) x = Simd::afresh(x);
    auto own = Simd::map(Plus{}, Simd::template generate<int32_t>([](int lane) { return lane; }),
                         Simd::broadcast(x));
    if constexpr (!Slot::kWhole ||
                  Vector<decltype(own)>)  // A CPU's trees take the last pack for a whole one.
      own = Simd::map(Lesser{}, own, Simd::broadcast(length - 1));
    return Simd::map(Sum<int32_t>{}, own, Simd::broadcast(static_cast<int32_t>(first)));
  }
};

template <class Simd, class Adapter>
concept ExpandedWith = requires(Adapter adapter) { adapter.template expand<Simd>(nullptr, 0); };

/// `Adapter` may be a reference, to one that outlives the value.
template <class Adapter>
struct Loaded : WholeRow {
  using Value = typename std::remove_cvref_t<Adapter>::Value;
  static constexpr bool kReadsMemory = true;
  Adapter adapter;

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return adapter.template is_wide<Simd>(x, count);
  }
  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    return adapter.load(slot);
  }
  template <ExpandedWith<Adapter> Simd>
  LF_FN void expand(Value* to, int length) const {
    adapter.template expand<Simd>(to, length);
  }
};

/// Values held by a tile: in registers on the GPU, in the thread's arena on the CPU.
template <class T, class Tile>
struct Kept : OnChip {
  using Value = T;

  struct Reference : OnChip {
    using Value = T;
    const typename Tile::Simd::template Pack<T>* kept;

    template <class Slot>
    [[nodiscard]] LF_FN auto at(const Slot& slot) const {
      return kept[slot.index];
    }
  };

  /// Built in place, since a copy would be a whole row.
  template <std::invocable<Kept&> Fill>
  LF_FN explicit Kept(const Fill& fill) {
    fill(*this);
  }
  Kept(const Kept&) = delete;
  Kept& operator=(const Kept&) = delete;

  typename Tile::Simd::template Packs<T, Tile::kPacks> packs;
};

template <class Op>
inline constexpr bool kIsCast = false;
template <class To>
inline constexpr bool kIsCast<Cast<To>> = true;

template <class Op, class... Exprs>
struct Applied : WholeRow {
  using Value = ResultOf<Op, Widened<typename Exprs::Value>...>;
  static constexpr bool kReadsMemory = (Exprs::kReadsMemory || ...);
  Op op;
  ValueList<Exprs...> exprs;

  template <class Simd>
  [[nodiscard]] LF_FN bool is_wide(int x, int count) const {
    return all_wide<Simd>(x, count, std::index_sequence_for<Exprs...>{});
  }
  template <class Slot>
  [[nodiscard]] LF_FN auto at(const Slot& slot) const {
    return compute(slot, std::index_sequence_for<Exprs...>{});
  }

 private:
  template <class Simd, size_t... kIndex>
  [[nodiscard]] LF_FN bool all_wide(int x, int count, std::index_sequence<kIndex...> /*indices*/) const {
    return (item<kIndex>(exprs).template is_wide<Simd>(x, count) && ...);
  }

  template <class Slot, size_t... kIndex>
  [[nodiscard]] LF_FN auto compute(const Slot& slot, std::index_sequence<kIndex...> /*indices*/) const {
    using Simd = typename Slot::Simd;
    if constexpr (LaneByLane<Op>) {  // It may index or divide by its input, so it must see only real ones.
      if (slot.count == 0) return Simd::broadcast(Value{});
    }
    if constexpr (kIsCast<Op>) {  // A backend may convert a pack faster than lane by lane.
      return Simd::template convert<Value>(item<0>(exprs).at(slot));
    } else {
      return map<Simd>(
          Simd::template convert<Widened<typename Exprs::Value>>(item<kIndex>(exprs).at(slot))...);
    }
  }

  template <class Simd>
  [[nodiscard]] LF_FN auto map(const auto&... packs) const {
    if constexpr (requires {
                    Op::kChooses;
                  }) {  // A branch for each lane would keep their work from overlapping.
      return op.with_chosen([&](const auto& chosen) { return Simd::map(chosen, packs...); });
    } else {
      return Simd::map(op, packs...);
    }
  }
};

/// Not a template of the operand's type, so that the message comes once.
template <bool kIsLoaded>
consteval void check_loaded() {
  static_assert(kIsLoaded,
                "lanefuse: an operand is not a value; write row.load(x), or s[i] for a PerRow operand");
}

/// What an expression holds for an argument. This is where values that could go stale are turned away.
template <class Argument>
LF_FN auto as_expr(Argument&& argument) {
  using Plain = std::remove_cvref_t<Argument>;
  if constexpr (BoundOperand<Plain>) {
    check_loaded<kNever<Plain>>();
    return Constant<float>{};
  } else if constexpr (!RowValue<Plain>) {
    static_assert(!std::same_as<ChannelOf<Plain>, double>,
                  "lanefuse: arithmetic is in float; write constants as 0.5f");
    return Constant<Plain>{{}, argument};
  } else if constexpr (requires { argument.packs; }) {
    static_assert(std::is_lvalue_reference_v<Argument>,
                  "lanefuse: give a kept value a name before using it; those are the results of keep, scan, "
                  "reduce_runs, sum_terms, shift, neighbour and other_half");
    return typename Plain::Reference{{}, argument.packs.data()};
  } else {
    static_assert(!Plain::kReadsMemory || !std::is_lvalue_reference_v<Argument>,
                  "lanefuse: a load is lazy, so a later store could change a variable that holds one; write "
                  "'auto v = row.keep(row.load(x));'");
    return Plain(argument);
  }
}

/// The same for an argument that is used up at once. A kept value then needs no name.
template <class Argument>
LF_FN auto as_passing_expr(Argument&& argument) {
  if constexpr (requires { argument.packs; }) {
    return as_expr(argument);
  } else {
    return as_expr(std::forward<Argument>(argument));
  }
}

template <class Op, class... Exprs>
LF_FN auto applied(const Op& op, const Exprs&... exprs) {
  if constexpr (check_compute<Op, Widened<typename Exprs::Value>...>()) {
    return Applied<Op, Exprs...>{{}, op, {{exprs}...}};
  } else {
    return Constant<float>{};  // Keeps the compiler from adding errors to the one message.
  }
}

/// The `compute` of fold_steps() for row values.
struct ComputeLater {
  template <class Op, class... Exprs>
  LF_FN auto operator()(const Op& op, const Exprs&... exprs) const {
    return applied(op, exprs...);
  }
};

/// Found by apply().
template <class Op, class... Arguments>
LF_FN auto defer(const Op& op, Arguments&&... arguments) {
  return applied(op, as_expr(std::forward<Arguments>(arguments))...);
}

}  // namespace lanefuse::detail
