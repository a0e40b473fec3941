#pragma once

#include <numeric>

#include <lanefuse/core/execution_model/operations/steps.h>

// What a Read's or Write's hooks say about the way from it to memory.

namespace lanefuse {

/// Thread fusion gives a thread several neighbouring elements and moves them in one wide access. Without it
/// each element goes through the Operation's scalar exec(). The results are the same bits.
enum class TF : bool { DISABLED, ENABLED };

/// For a pattern that is not told.
#ifdef LANEFUSE_UNFUSED
constexpr TF kDefaultFusion = TF::DISABLED;
#else
constexpr TF kDefaultFusion = TF::ENABLED;
#endif

namespace detail {

/// The greatest width and height of a SampledRead and of its source. Within it, a float is never half a
/// column off.
inline constexpr int64_t kMaxSampledSize = 1 << 20;

// Only declared.
template <class Op>
Op wrapped_by(ForwardedAccess<Op> access);
template <class Op, size_t kChannels>
Op wrapped_by(std::array<ForwardedAccess<Op>, kChannels> accesses);

template <class Op>
using Wrapped = decltype(wrapped_by(std::declval<const Op&>().forwarded_access(Position{})));

/// A wrapper's promise that its access is never null, and that a row's columns all go to neighbouring ones.
template <class Op>
concept KeepsColumns = Op::kKeepsColumns;

/// A wrapper's or sampler's promise that its positions depend on nothing in memory. A GPU can then follow it,
/// to prefetch, before earlier kernels have finished.
template <class Op>
concept FixedGeometry = Op::kFixedGeometry;

// Only declared.
template <class Member, class Class>
Class owner_of(Member Class::* member);

/// The class whose exec() an Operation's hook speaks for: the one that declares the hook, if that has an
/// exec(). The library's own Reads and Writes are final, since an inherited then() would chain the base
/// alone.
template <class Op>
consteval auto vouched_class() {
  if constexpr (requires { requires Accesses<decltype(owner_of(&Op::forwarded_access))>; }) {
    return std::type_identity<decltype(owner_of(&Op::forwarded_access))>{};
  } else if constexpr (requires { requires Accesses<decltype(owner_of(&Op::contiguous_data))>; }) {
    return std::type_identity<decltype(owner_of(&Op::contiguous_data))>{};
  } else {
    return std::type_identity<Op>{};
  }
}

/// It inherits a hook, but may have an exec() of its own, of which the hook knows nothing.
template <class Op, class Vouched = typename decltype(vouched_class<Op>())::type>
concept OverridesExec = !std::same_as<Vouched, Op> &&
                        !requires { requires std::derived_from<Vouched, decltype(owner_of(&Op::exec))>; };

template <class Op>
using ElementOf =
    typename std::remove_cvref_t<decltype(std::declval<const Op&>().contiguous_data())>::Element;

/// Its values are a view's. One whose exec() changes the type is not that, whatever hook it has.
template <class Op>
concept OfAView =
    Accesses<Op> && HasContiguousData<Op> && std::same_as<std::remove_const_t<ElementOf<Op>>, ValueOf<Op>>;

/// A plain access into a view.
template <class Op>
concept Direct = OfAView<Op> && !OverridesExec<Op>;

template <class Op>
using Pointee = std::conditional_t<MemoryTraits<Op>::kReads, const ValueOf<Op>, ValueOf<Op>>;

/// What a backend may make of a Direct Operation, once the host has proved that its packs are all whole and
/// aligned. It has an `address(position)`, which is safe to ask anywhere.
template <class Op>
inline constexpr bool kIsPitched = false;

/// A chain, or anything else that holds a tuple of `steps` which all keep the position.
template <class Op>
concept HasSteps = requires { Op::kHasSteps; };

template <class Op>
concept Samples = requires { typename Op::SampledSource; };

template <class Op>
concept Repeats = requires { typename Op::RepeatedSource; };

template <class Op>
concept RepeatsAView = Direct<typename Op::RepeatedSource>;

template <class Op>
concept Unpacks = Op::kCodeBits > 0;

enum class Route : uint8_t {
  kScalar,     ///< Through exec(), element by element.
  kDirect,     ///< Straight into a view.
  kMoved,      ///< Through a wrapper that keeps columns.
  kPlanar,     ///< The same, each channel on its own.
  kForwarded,  ///< Through any other wrapper.
  kChained,    ///< Through the steps of a chain.
  kSampled,    ///< Gathered from another Read.
  kRepeated,   ///< Another Read's elements, each for several columns.
  kUnpacked,   ///< Codes that share bytes.
};

/// The elements that an Operation moves in packs, from which a backend chooses its pack width.
struct Traffic {
  size_t common_size = 0;  ///< The greatest common divisor of their sizes, or 0 if there are none.
  size_t widest = 0;
  size_t widest_written = 0;
  bool gathers = false;
  bool fixed_geometry = true;
  bool expands = false;  ///< It makes packs out of fewer bytes, which have no say in their width.

  [[nodiscard]] constexpr bool reaches_a_view() const { return widest > 0 || gathers || expands; }
  constexpr Traffic operator|(const Traffic& other) const {
    return {std::gcd(common_size, other.common_size),       std::max(widest, other.widest),
            std::max(widest_written, other.widest_written), gathers || other.gathers,
            fixed_geometry && other.fixed_geometry,         expands || other.expands};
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
  } else if constexpr (!Accesses<Op> || OverridesExec<Op>) {
    return Route::kScalar;
  } else if constexpr (Samples<Op>) {
    return Route::kSampled;
  } else if constexpr (Repeats<Op>) {
    return Route::kRepeated;
  } else if constexpr (Unpacks<Op>) {
    return Route::kUnpacked;
  } else if constexpr (ForwardsChannels<Op>) {
    using Accessed = decltype(std::declval<const Op&>().forwarded_access(Position{}));
    using Whole = Pixel<ValueOf<Wrapped<Op>>, static_cast<int>(std::tuple_size_v<Accessed>)>;
    return std::same_as<ValueOf<Op>, Whole> && KeepsColumns<Op> ? Route::kPlanar : Route::kScalar;
  } else if constexpr (HasForwardedAccess<Op>) {
    if (!std::same_as<ValueOf<Op>, ValueOf<Wrapped<Op>>>) return Route::kScalar;
    return KeepsColumns<Op> ? Route::kMoved : Route::kForwarded;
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
  } else if constexpr (kRoute == Route::kMoved || kRoute == Route::kForwarded || kRoute == Route::kPlanar) {
    return traffic_of<Wrapped<Op>>() | Traffic{.fixed_geometry = FixedGeometry<Op>};
  } else if constexpr (kRoute == Route::kChained) {
    return traffic_of_all(std::type_identity<decltype(Op::steps)>{});
  } else if constexpr (kRoute == Route::kSampled) {
    constexpr Traffic kSource = traffic_of<typename Op::SampledSource>();
    return {.gathers = kSource.reaches_a_view(),
            .fixed_geometry = kSource.fixed_geometry && FixedGeometry<Op>};
  } else if constexpr (kRoute == Route::kRepeated) {
    return {.fixed_geometry = traffic_of<typename Op::RepeatedSource>().fixed_geometry, .expands = true};
  } else if constexpr (kRoute == Route::kUnpacked) {
    return {.expands = true};
  } else {
    return {.fixed_geometry = !Accesses<Op>};
  }
}

/// It decides for each pack how to get it, so it needs no proof of alignment.
template <class Op>
concept Expands = named_route<Op>() == Route::kRepeated || named_route<Op>() == Route::kUnpacked;

}  // namespace detail

/// Has `contiguous_data`, or leads to an Operation that has, through any depth of wrappers and chains.
template <class Op>
concept ThreadFusionCapable = detail::traffic_of<Op>().reaches_a_view();

}  // namespace lanefuse
