#pragma once

#include <concepts>
#include <limits>
#include <type_traits>

#include <lanefuse/core/data/view.h>
#include <lanefuse/core/error.h>
#include <lanefuse/core/math/apply.h>

namespace lanefuse {

/// What a wrapper's `forwarded_access(position)` returns: the wrapped Operation and the position in it. A
/// wrapper of planar pixels returns a std::array of these, one for each channel.
template <class Op>
struct ForwardedAccess {
  /// Null says that nothing is there, and leaves the access to the wrapper's own exec().
  const Op* op;
  Position position;
  /// An optional promise, which saves asking for each column: this many go on to neighbouring columns of
  /// `op`. With a null `op`, they all read as the same value, and writes to them are dropped.
  int64_t columns = 0;
};

/// A promise that holds to the end of the row.
inline constexpr int64_t kAllColumns = std::numeric_limits<int64_t>::max();

namespace detail {

template <class Op>
concept HasContiguousData = requires(const Op& op) { layout_of(op.contiguous_data()); };

template <class Op>
concept HasForwardedAccess = requires(const Op& op) { op.forwarded_access(Position{}).op; };

template <class Op>
concept ForwardsChannels = requires(const Op& op) { op.forwarded_access(Position{})[0].op; };

template <class Op>
concept HasExtent = requires(const Op& op) {
  { op.extent() } -> std::convertible_to<Extent>;
};

template <class Op>
concept MemoryOperation = HasExtent<Op> || HasContiguousData<Op>;

// Only declared: it names the value that a Write's exec() takes.
template <class Op, class At, class Value>
std::remove_cvref_t<Value> written_value(void (Op::*)(At, Value) const);

}  // namespace detail

/// `T exec(Position) const`, and `extent()` or `contiguous_data()`.
template <class Op>
concept ReadOperation = detail::MemoryOperation<Op> && requires(const Op& op) { op.exec(Position{}); };

/// `void exec(Position, T) const`, and `extent()` or `contiguous_data()`.
template <class Op>
concept WriteOperation = detail::MemoryOperation<Op> && requires { detail::written_value(&Op::exec); };

/// `static constexpr bool kReadsBack = true`, and an `over(read)` that returns a Read. In a chain, that takes
/// the place of the Read before it.
template <class Op>
concept ReadBackOperation = Op::kReadsBack;

/// `T identity() const`, and an `exec()` that combines two T.
template <class Op>
concept AssociativeOperation = requires(const Op& op) {
  { op.exec(op.identity(), op.identity()) } -> std::same_as<decltype(op.identity())>;
};

namespace detail {

/// An `exec()` of these values that returns one.
template <class Op, class... Values>
concept ComputeOperation = !MemoryOperation<Op> && requires(const Op& op, Values... values) {
  requires !std::is_void_v<decltype(op.exec(values...))>;
};

template <class Op>
struct MemoryTraits {
  static constexpr bool kReads = false;
  static constexpr bool kWrites = false;
};
template <ReadOperation Op>
struct MemoryTraits<Op> {
  static constexpr bool kReads = true;
  static constexpr bool kWrites = false;
  using Value = std::remove_cvref_t<decltype(std::declval<const Op&>().exec(Position{}))>;
};
template <WriteOperation Op>
struct MemoryTraits<Op> {
  static constexpr bool kReads = false;
  static constexpr bool kWrites = true;
  using Value = decltype(written_value(&Op::exec));
};

template <class Op>
concept Accesses = MemoryTraits<Op>::kReads || MemoryTraits<Op>::kWrites;

}  // namespace detail

/// The type that a Read gives or a Write takes.
template <class Op>
using ValueOf = typename detail::MemoryTraits<Op>::Value;

template <detail::MemoryOperation Op>
LF_FN Extent extent_of(const Op& op) {
  if constexpr (detail::HasExtent<Op>) {
    return op.extent();
  } else {
    return op.contiguous_data().extent();
  }
}

namespace detail {

template <class Op, class... Values>
concept Applicable = ComputeOperation<Op, Values...> || (!MemoryOperation<Op> && PerChannel<Op, Values...> &&
                                                         ComputeOperation<Op, ChannelOf<Values>...>);

template <class Op, class... Values>
using ResultOf = decltype(lanefuse::apply(std::declval<const Op&>(), std::declval<Values>()...));

template <AssociativeOperation Op>
using CombinedBy = decltype(std::declval<const Op&>().identity());

/// Its exec() is no template, so it can't take a backend's vectors.
template <class Op>
concept HasPlainExec = requires { &Op::exec; };

/// Converts to T and to nothing else, which shows whether a call would convert its argument.
template <class T>
struct Exactly {
  template <std::same_as<T> U>
  operator U() const;
};

/// Whether `Op` can be applied to these values on every backend. If not, one static_assert says why.
template <class Op, class... Values>
consteval bool check_compute() {
  if constexpr (PerChannel<Op, Values...>) {
    return check_compute<Op, ChannelOf<Values>...>();
  } else if constexpr (!ComputeOperation<Op, Values...>) {
    static_assert(
        ComputeOperation<Op, Values...>,
        "lanefuse: this Operation has no const exec() that takes the values given to it and returns one");
    return false;
  } else if constexpr (std::same_as<ChannelOf<ResultOf<Op, Values...>>, double>) {
    static_assert(kNever<Op>, "lanefuse: arithmetic is in float; write constants as 0.5f");
    return false;
  } else if constexpr (HasPlainExec<Op>) {
    constexpr bool kExact = ComputeOperation<Op, Exactly<Values>...>;
    static_assert(kExact,
                  "lanefuse: this Operation's exec() would convert its input silently; put a Cast before it");
    static_assert(
        !kExact || LaneByLane<Op>,
        "lanefuse: an exec() of plain scalars runs lane by lane on the CPU, several times slower; make it a "
        "template, or accept that with 'static constexpr bool kLaneByLane = true;'");
    return kExact && LaneByLane<Op>;
  } else {
    return true;
  }
}

}  // namespace detail
}  // namespace lanefuse
