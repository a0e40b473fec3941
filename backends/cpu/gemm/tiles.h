#pragma once

#include <atomic>

#include <lanefuse/backends/cpu/gemm/tile_sums.h>
#include <lanefuse/backends/cpu/runtime/threads.h>

// Shares a GEMM's tiles among threads. No result depends on their shape.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Numbers the tiles of all groups.
class GemmTiles {
 public:
  /// They have a multiple of `granule` columns, and are as wide as keeps all threads busy to the end.
  GemmTiles(const RowGroups& groups, RowBlocking blocking, int width, int granule, int most_columns,
            int threads)
      : groups_(groups), blocking_(blocking), columns_(most_columns) {
    blocks_before_[0] = 0;
    for (int group = 0; group < groups.count; ++group)
      blocks_before_[group + 1] = blocks_before_[group] + blocking.blocks(groups[group]);
    const auto time = [&](int columns) {
      return ceil_div(blocks() * ceil_div(width, columns), threads) * (columns + kCostOfATile);
    };
    for (int columns = most_columns - granule; columns > 0; columns -= granule)
      columns_ = time(columns) < time(columns_) ? columns : columns_;
    across_ = ceil_div(width, columns_);
  }

  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] int64_t size() const { return blocks() * across_; }

  GemmTile operator[](int64_t index) const {
    const int64_t block = index / across_;
    const auto* const first = blocks_before_.data();
    const auto group = static_cast<int>(std::upper_bound(first, first + groups_.count, block) - first - 1);
    return {blocking_.block(groups_[group], static_cast<uint32_t>(block - first[group])), group,
            static_cast<int>(index % across_) * columns_};
  }

 private:
  [[nodiscard]] int64_t blocks() const { return blocks_before_[groups_.count]; }

  const RowGroups& groups_;
  RowBlocking blocking_;
  int columns_;
  int across_;
  ArenaArray<int64_t, kMaxGroups + 1> blocks_before_;
};

/// An epilogue without its type, so that all share the code that multiplies.
struct RowFinisher {
  const void* epilogue;
  void (*finish)(const void* epilogue, Position start, int group, int columns, const float* sums);
};

/// Threads take the next tile as they come free, since experts' loads may be far from even.
template <class Unit>
void multiply_tiles(int threads, const auto& factors, RowFinisher finisher) {
  const GemmTiles tiles(factors.groups, {Unit::kMostRows, Unit::kPassTokens}, factors.width, Unit::kOutputs,
                        kMostSums / (factors.lines / factors.width), threads);
  std::atomic<int64_t> next = 0;
  parallel_for(threads, std::min<int64_t>(threads, tiles.size()), [&](int64_t /*begin*/, int64_t /*end*/) {
    TileSums<Unit> sums;
    for (int64_t index = next++; index < tiles.size(); index = next++) {
      const GemmTile tile = tiles[index];
      const int columns = std::min(tiles.columns(), factors.width - tile.column);
      sums.multiply(factors, tile, columns);
      for (int y = 0; y < tile.rows.size; ++y)
        finisher.finish(finisher.epilogue, {tile.column, tile.rows.start + y}, tile.group, columns,
                        sums.sums(y));
    }
  });
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
