#pragma once

#include <algorithm>

#include <lanefuse/core/data/layout.h>

// How much scratch the patterns ask for. Host code can include this without any kernel.

namespace lanefuse {

/// The most groups that execute_partition takes.
inline constexpr int kMaxGroups = 1024;

namespace detail {

template <class A, class B>
LF_FN constexpr A ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

/// Rows up to this length are scanned in one piece; longer ones in tiles no shorter than kMinScanTile.
inline constexpr int64_t kMaxUntiledScan = 8192;
inline constexpr int64_t kMinScanTile = 2048;

/// Items are grouped in at most kMaxPartitionTiles tiles, none shorter than kMinPartitionTile.
inline constexpr int64_t kMinPartitionTile = 512;
inline constexpr int64_t kMaxPartitionTiles = 128;

inline int64_t partition_tiles(int64_t items) {
  return std::clamp<int64_t>(ceil_div(items, kMinPartitionTile), 1, kMaxPartitionTiles);
}

}  // namespace detail

/// For execute_scan over `extent`, with values of type T.
template <class T>
size_t scan_scratch_bytes(const Extent& extent) {
  if (extent.width <= detail::kMaxUntiledScan || extent.rows() == 0) return 0;
  // A counter, then two nodes a tile, with 4 bytes of flag beside each 4 of value.
  const auto tiles =
      static_cast<size_t>(extent.rows() * detail::ceil_div(extent.width, detail::kMinScanTile));
  return 8 + 2 * tiles * 8 * detail::ceil_div(sizeof(T), 4);
}

inline size_t partition_scratch_bytes(int64_t items, int groups) {
  const int64_t tiles = detail::partition_tiles(items);
  return tiles == 1 ? 0 : static_cast<size_t>(tiles * groups) * sizeof(int32_t);
}

}  // namespace lanefuse
