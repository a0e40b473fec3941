#pragma once

#include <lanefuse/backends/cuda/scan/cells.h>

namespace lanefuse::detail::cuda {

/// Decoupled look-back: the link between the tiles of a long scan, which run in one pass on different blocks.
///
/// Each tile publishes its node. The last of every 32 tiles also publishes their joint node, the last of
/// every 1024 theirs, and so on. A tile's prefix then needs at most 31 nodes of each level, which a warp for
/// that level awaits. Which nodes it takes depends on its position alone, never on timing.
template <class T>
class LookBack {
  static constexpr int kMaxLevels = 7;  // 32^7 exceeds any grid.

 public:
  static constexpr int kMinThreads = kMaxLevels * kWarpSize;

  static LF_FN int64_t cells_per_row(unsigned tiles) { return int64_t{tiles + tiles / 16} * kCellsOf<T>; }

  LF_DEVICE LookBack(Cell* cells, unsigned tile, unsigned tiles)
      : cells_(cells), tile_(tile), tiles_(tiles) {}

  static LF_DEVICE bool computes() { return true; }
  static LF_DEVICE bool stores() { return true; }

  /// All threads of the block call this, with the tile's node.
  template <class Op>
  LF_DEVICE T carry(const Op& op, const T& node) const {
    if (tiles_ == 1) return op.identity();
    __shared__ Words<T> swept[kMaxLevels][kWarpSize];
    if (threadIdx.x == 0) publish(cells_of(0, tile_), node);
    const int level = static_cast<int>(threadIdx.x / kWarpSize);
    if (level < kMaxLevels && position(level) != 0) {
      const unsigned lane = Warp{}.lane();
      const unsigned siblings = position(level) % kWarpSize;
      const bool closes_group = (tile_ + 1) % (uint64_t{kWarpSize} << (5 * level)) == 0;
      const T awaited = lane < siblings || closes_group
                            ? Awaited<T>(cells_of(level, position(level) - siblings + lane)).get()
                            : op.identity();
      const T largest = Warp{}.sweep_up(op, awaited);
      if (closes_group && lane == kWarpSize - 1) publish(cells_of(level + 1, position(level + 1)), largest);
      swept[level][lane] = to_words(largest);
    }
    __syncthreads();
    // Each lane fetches the node for one bit of the tile's number, and all fold them.
    const int own_bit = Warp{}.lane();
    const bool is_set = (tile_ >> own_bit & 1) != 0;
    const T own =
        is_set ? from_words<T>(swept[own_bit / 5][(tile_ >> own_bit << own_bit % 5) % kWarpSize - 1]) : node;
    T prefix = op.identity();
    for (unsigned bits = tile_; bits != 0;) {
      const int bit = 31 - __clz(static_cast<int>(bits));
      prefix = op.exec(prefix, Warp{}.from_lane(own, bit));
      bits ^= 1U << bit;
    }
    return prefix;
  }

 private:
  /// Which node of a level holds this tile.
  [[nodiscard]] LF_DEVICE unsigned position(int level) const { return tile_ >> (5 * level); }

  [[nodiscard]] LF_DEVICE Cell* cells_of(int level, unsigned index) const {
#pragma unroll 1
    for (int below = 0; below < level; ++below) index += tiles_ >> (5 * below);
    return cells_ + int64_t{index} * kCellsOf<T>;
  }

  Cell* cells_;
  unsigned tile_;
  unsigned tiles_;
};

}  // namespace lanefuse::detail::cuda
