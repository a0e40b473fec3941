#pragma once

#include <lanefuse/core/execution_model/operations/slot.h>
#include <lanefuse/core/execution_model/row/row_value.h>
#include <lanefuse/core/math/associative.h>
#include <lanefuse/core/math/scaled.h>

// What a backend gives to core. A Simd computes on a pack, a Tile holds the packs of a window, and a Link
// joins that window to the rest of its row. The functions are templates, so each is tried on floats.

namespace lanefuse::detail {

/// Stands for any callback in the requirements below.
struct Callback {
  template <class... Arguments>
  LF_FN float operator()(const Arguments&... /*arguments*/) const {
    return 0;
  }
};

template <class Simd, class T = float>
using PackOf = typename Simd::template Pack<T>;

/// Arithmetic on packs of kWidth neighbouring elements.
template <class Simd>
concept AnySimd = requires(PackOf<Simd> pack, Sum<float> op, float value, int count, bool exclusive) {
  requires Simd::kWidth >= 1;
  // An array of packs, in the memory that suits a kept value.
  typename Simd::template Packs<float, 2>;
  { Simd::broadcast(value) } -> std::same_as<PackOf<Simd>>;
  // A pack of callback(lane).
  { Simd::template generate<float>(Callback{}) } -> std::same_as<PackOf<Simd>>;
  // Calls callback(lane, value).
  Simd::for_each_lane(pack, Callback{});
  // Rounds as lanefuse::cast does.
  { Simd::template convert<int32_t>(pack) } -> std::same_as<PackOf<Simd, int32_t>>;
  // Applies an Operation to each lane.
  { Simd::map(op, pack, pack) } -> std::same_as<PackOf<Simd>>;
  // The first `count` lanes, last first.
  { Simd::mirrored(pack, count) } -> std::same_as<PackOf<Simd>>;
  // A scan's results in a pack, given the prefix at its start.
  { Simd::scanned(op, value, pack, exclusive) } -> std::same_as<PackOf<Simd>>;
};

/// A Simd for TF::ENABLED also moves whole packs. Only ThreadFusionAdapter asks it to.
template <class Simd>
concept WideSimd = AnySimd<Simd> && requires(Simd simd, PackOf<Simd> pack, float* address, bool exists) {
  // Whether load() and store() may be used there.
  { Simd::is_aligned(address) } -> std::same_as<bool>;
  // It touches no memory for a pack that does not exist.
  { Simd::load(address, exists) } -> std::same_as<PackOf<Simd>>;
  simd.store(address, pack);
  // A pack at any address. It may touch the 16 bytes on either side.
  { Simd::load_misaligned(address) } -> std::same_as<PackOf<Simd>>;
  // A pack of what a Tile has staged, and whether one may start at this column.
  { Simd::load_staged(address) } -> std::same_as<PackOf<Simd>>;
  { Simd::can_load_staged(0) } -> std::same_as<bool>;
  // Lanes 0 and 1 traded, 2 and 3, and so on.
  { Simd::swapped_pairs(pack) } -> std::same_as<PackOf<Simd>>;
};

/// One thread's share of a window: at most kPacks packs.
template <class Tile>
concept AnyTile = AnySimd<typename Tile::Simd> && requires(const Tile tile, Constant<float> expr) {
  requires Tile::kPacks >= 1;
  // Calls callback(slot, pack) for each pack of a row value. The adapters that it stores to may follow.
  tile.evaluate(expr, Callback{});
};

/// A tile that any kColumnwise program can run on.
template <class Tile>
concept WindowTile = AnyTile<Tile> && requires(const Tile tile, int length) {
  { tile.length() } -> std::same_as<int>;
  // The same window, with only its first elements.
  { tile.cut_to(length) } -> std::same_as<Tile>;
  // True in one of the threads that share the window.
  { tile.is_leader() } -> std::same_as<bool>;
};

template <class Tile>
concept ReducingTile =
    WindowTile<Tile> && requires(Tile tile, Sum<float> op, Constant<float> expr, Kept<float, Tile> kept) {
      // The node that covers the window, in the order of tree_order.h. Each of its threads gets it.
      { tile.root(op, expr) } -> std::same_as<float>;
      // Gives each column the result for its run.
      tile.template run_nodes<2>(op, expr, kept);
      // A kept value's elements in order, where all its threads can read them until the next call.
      { tile.staged(kept) } -> std::same_as<const float*>;
    };

template <class Tile, class Filter>
concept SelectingTile =
    ReducingTile<Tile> && ReducingTile<typename Tile::Short> &&
    requires(const Tile tile, Constant<float> expr, int k, Filter filter,
             Kept<float, typename Tile::Short> values, Kept<int32_t, typename Tile::Short> columns) {
      // A tile for the winners.
      { tile.shortened(k) } -> std::same_as<typename Tile::Short>;
      // Fills in the k best of the columns that the filter leaves, and returns the first value.
      { tile.select(expr, k, filter, values, columns) } -> std::same_as<float>;
    };

template <class Tile, template <class> class Link>
concept ScanningTile =
    WindowTile<Tile> && requires(Tile tile, Sum<float> op, Constant<float> expr, bool exclusive,
                                 Link<float>& link, Link<Scaled>& scaled_link) {
      // Whether its packs count from the end, for a reversed scan.
      { tile.from_end() } -> std::same_as<bool>;
      // What Simd::scanned() needs for each pack. It calls the link's carry() once.
      tile.pack_prefixes(op, expr, link)[0];
      // The same for a product of floats, whose exponent is kept apart.
      tile.running_products(expr, exclusive, scaled_link);
      // True if some element is this large in size, and maybe otherwise. All that scan together agree.
      { tile.may_reach(expr, 1.0F) } -> std::same_as<bool>;
    };

/// A program may run on a window several times. The link says what this time is for.
template <class Link>
concept AnyLink = requires(Link& link) {
  // Whether values are wanted at all.
  { link.computes() } -> std::same_as<bool>;
  // Whether they go to memory.
  { link.stores() } -> std::same_as<bool>;
};

template <class Link, class Tile>
concept ReducingLink = AnyLink<Link> && requires(Link& link, Sum<float> op, const Tile tile) {
  // The whole row's result, given a callback that finds this window's node.
  { link.reduce(op, tile, Callback{}) } -> std::same_as<float>;
  // For a scan in a row program: takes this window's node, and returns the prefix before the window.
  { link.prefix(op, tile, 0.0F) } -> std::same_as<float>;
};

/// For a scan along rows.
template <class Link>
concept CarryingLink = AnyLink<Link> && requires(Link& link, Sum<float> op, float node) {
  // Takes this window's node, and returns the prefix before the window.
  { link.carry(op, node) } -> std::same_as<float>;
};

/// For a scan that is not along its window: down columns, or along several short rows. Its
/// scan(tile, step, elements) takes in a window, and gives that window's results.
template <class Link>
concept ScanningLink = AnyLink<Link> && std::remove_reference_t<Link>::kScansItself;

}  // namespace lanefuse::detail
