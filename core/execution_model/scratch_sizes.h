#pragma once

#include <algorithm>

#include <lanefuse/core/data/layout.h>

// The patterns' limits, and how much scratch they ask for. Host code can include this without any kernel.

namespace lanefuse {
namespace detail {

/// The longest row that top_k takes, and the most that it selects.
inline constexpr int kMaxSelectionLength = 1024;
inline constexpr int kMaxSelected = 32;

/// The most groups that execute_partition takes.
inline constexpr int kMaxGroups = 1024;

template <class A, class B>
LF_FN constexpr A ceil_div(A a, B b) {
  return (a + b - 1) / b;
}

/// Rows up to this length are scanned in one piece; longer ones in tiles no shorter than kMinScanTile.
inline constexpr int64_t kMaxUntiledScan = 8192;
inline constexpr int64_t kMinScanTile = 2048;

/// Columns are scanned in tiles of at least this many rows.
inline constexpr int64_t kMinColumnTile = 128;

/// A counter, then two values for each tile, with 4 bytes of flag beside each 4 of value.
template <class T>
size_t look_back_bytes(int64_t tiles) {
  return 8 + 2 * static_cast<size_t>(tiles) * 8 * ceil_div(sizeof(T), 4);
}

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
  return detail::look_back_bytes<T>(extent.rows() * detail::ceil_div(extent.width, detail::kMinScanTile));
}

/// For execute_column_scan.
template <class T>
size_t column_scan_scratch_bytes(const Extent& extent) {
  if (extent.height <= detail::kMinColumnTile || extent.elements() == 0) return 0;
  return detail::look_back_bytes<T>(extent.width * extent.depth *
                                    detail::ceil_div(extent.height, detail::kMinColumnTile));
}

inline size_t partition_scratch_bytes(int64_t items, int groups) {
  const int64_t tiles = detail::partition_tiles(items);
  return tiles == 1 ? 0 : static_cast<size_t>(tiles * groups) * sizeof(int32_t);
}

}  // namespace lanefuse
