#pragma once

#include <numeric>

#include <lanefuse/core/execution_model/steps.h>

// What a Read's or Write's hooks say about the way from it to memory.

namespace lanefuse {

/// Thread fusion gives a thread several neighbouring elements and moves them in one wide access. Without it
/// each element goes through the Operation's scalar exec(). The results are the same bits.
enum class TF : bool { DISABLED, ENABLED };

namespace detail {

/// `channel` chooses among the accesses of a wrapper that has one for each.
template <class Op>
LF_FN auto forwarded(const Op& op, Position at, [[maybe_unused]] int channel) {
  if constexpr (ForwardsChannels<Op>) {
    return op.forwarded_access(at)[static_cast<size_t>(channel)];
  } else {
    return op.forwarded_access(at);
  }
}

template <class Op>
using Wrapped = std::remove_cvref_t<decltype(*forwarded(std::declval<const Op&>(), Position{}, 0).op)>;

template <class Op>
using ElementOf =
    typename std::remove_cvref_t<decltype(std::declval<const Op&>().contiguous_data())>::Element;

/// A plain access into a view. One whose exec() changes the type is not plain, whatever hook it has.
template <class Op>
concept Direct =
    Accesses<Op> && HasContiguousData<Op> && std::same_as<std::remove_const_t<ElementOf<Op>>, ValueOf<Op>>;

template <class Op>
using Pointee = std::conditional_t<MemoryTraits<Op>::kReads, const ValueOf<Op>, ValueOf<Op>>;

/// A Direct Operation boiled down to what a kernel needs, once the host has proved that its packs are all
/// whole and aligned. The kernel then holds no code for any other case.
template <class T>
struct Pitched {
  T* data;
  int32_t row_pitch;
  int32_t plane_pitch;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_FN T* address(Position at) const {
    return advanced(data + at.x, at.y * row_pitch + at.z * plane_pitch);
  }
};

template <class T>
struct MemoryTraits<Pitched<T>> {
  static constexpr bool kReads = std::is_const_v<T>;
  static constexpr bool kWrites = !kReads;
  using Value = std::remove_const_t<T>;
};

template <class Op>
inline constexpr bool kIsPitched = false;
template <class T>
inline constexpr bool kIsPitched<Pitched<T>> = true;

/// A Chain, or anything else that holds a tuple of `steps` which all keep the position.
template <class Op>
concept HasSteps = requires { Op::kHasSteps; };

template <class Op>
concept Samples = requires { typename Op::SampledSource; };

enum class Route : uint8_t {
  kScalar,     ///< Through exec(), element by element.
  kDirect,     ///< Straight into a view.
  kForwarded,  ///< Through a wrapper.
  kPlanar,     ///< Through a wrapper, each channel on its own.
  kChained,    ///< Through the steps of a Chain.
  kSampled,    ///< Gathered from another Read.
};

/// The elements that an Operation moves in packs, from which a backend chooses its pack width.
struct Traffic {
  size_t common_size = 0;  ///< The greatest common divisor of their sizes, or 0 if there are none.
  size_t widest = 0;
  size_t widest_written = 0;
  bool gathers = false;

  [[nodiscard]] constexpr bool reaches_a_view() const { return widest > 0 || gathers; }
  constexpr Traffic operator|(const Traffic& other) const {
    return {std::gcd(common_size, other.common_size), std::max(widest, other.widest),
            std::max(widest_written, other.widest_written), gathers || other.gathers};
  }
};

template <class Op>
consteval Traffic traffic_of();

template <class... Steps>
consteval Traffic traffic_of_all(std::type_identity<std::tuple<Steps...>> /*steps*/) {
  return (traffic_of<Steps>() | ... | Traffic{});
}

/// The route that the hooks name, whether or not it ends at a view.
template <class Op>
consteval Route named_route() {
  if constexpr (HasSteps<Op>) {
    return Route::kChained;
  } else if constexpr (!Accesses<Op>) {
    return Route::kScalar;
  } else if constexpr (Samples<Op>) {
    return Route::kSampled;
  } else if constexpr (ForwardsChannels<Op>) {
    using Accessed = decltype(std::declval<const Op&>().forwarded_access(Position{}));
    using Whole = Pixel<ValueOf<Wrapped<Op>>, static_cast<int>(std::tuple_size_v<Accessed>)>;
    return std::same_as<ValueOf<Op>, Whole> ? Route::kPlanar : Route::kScalar;
  } else if constexpr (HasForwardedAccess<Op>) {
    return std::same_as<ValueOf<Op>, ValueOf<Wrapped<Op>>> ? Route::kForwarded : Route::kScalar;
  } else {
    return Direct<Op> || kIsPitched<Op> ? Route::kDirect : Route::kScalar;
  }
}

template <class Op>
consteval Traffic traffic_of() {
  constexpr Route kRoute = named_route<Op>();
  if constexpr (kRoute == Route::kDirect) {
    constexpr size_t kSize = sizeof(ValueOf<Op>);
    return {kSize, kSize, MemoryTraits<Op>::kWrites ? kSize : 0};
  } else if constexpr (kRoute == Route::kForwarded || kRoute == Route::kPlanar) {
    return traffic_of<Wrapped<Op>>();
  } else if constexpr (kRoute == Route::kChained) {
    return traffic_of_all(std::type_identity<decltype(Op::steps)>{});
  } else if constexpr (kRoute == Route::kSampled) {
    return {.gathers = traffic_of<typename Op::SampledSource>().reaches_a_view()};
  } else {
    return {};
  }
}

}  // namespace detail

/// Has `contiguous_data`, or leads to an Operation that has, through any depth of wrappers and chains.
template <class Op>
concept ThreadFusionCapable = detail::traffic_of<Op>().reaches_a_view();

}  // namespace lanefuse
