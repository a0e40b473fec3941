#pragma once

#include <algorithm>
#include <bit>

#include <lanefuse/core/data/layout.h>
#include <lanefuse/core/data/pixel.h>

// The patterns' limits, and how much scratch they ask for. Host code can include this without any kernel.

namespace lanefuse {

/// The longest row of a kShort program, and the length of a kPieces program's pieces.
inline constexpr int kPieceLength = 4096;

namespace detail {

/// The longest run that reduce_runs takes. A GPU's warp holds it.
inline constexpr int kLongestRun = 128;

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

enum class ScanAxis : bool { kX, kY };

/// A scan's scratch: a counter, then two values for each tile, with 4 bytes of flag beside each 4 of value.
inline size_t look_back_bytes(ScanAxis axis, const Extent& extent, size_t value_bytes) {
  const bool along_rows = axis == ScanAxis::kX;
  const int64_t length = along_rows ? extent.width : extent.height;
  if (length <= (along_rows ? kMaxUntiledScan : kMinColumnTile) || extent.elements() == 0) return 0;
  const int64_t tiles =
      extent.elements() / length * ceil_div(length, along_rows ? kMinScanTile : kMinColumnTile);
  return 8 + 2 * static_cast<size_t>(tiles) * 8 * ceil_div(value_bytes, 4);
}

/// A product of floats carries an exponent beside each.
template <class T>
inline constexpr size_t kMostJoinedBytes = (std::same_as<ChannelOf<T>, float> ? 2 : 1) * sizeof(T);

/// Items are grouped in at most kMaxPartitionTiles tiles, none shorter than kMinPartitionTile.
inline constexpr int64_t kMinPartitionTile = 512;
inline constexpr int64_t kMaxPartitionTiles = 128;

inline int64_t partition_tiles(int64_t items) {
  return std::clamp<int64_t>(ceil_div(items, kMinPartitionTile), 1, kMaxPartitionTiles);
}

/// Each round of a reduction down columns leaves at most one row of this many.
inline constexpr int kLeastReducedRows = 32;

/// What a ColumnTotal's teams leave is little, so its rounds have shorter runs, for more threads.
inline constexpr int kRowsInARoundOfTotals = 16;

/// How many rows a ColumnTotal takes in turn, before the tree takes over. It is part of the order. A GPU is
/// full when 2^20 elements are being worked on.
inline int64_t rows_in_turn(const Extent& extent) {
  return static_cast<int64_t>(std::bit_floor(std::clamp<uint64_t>(extent.elements() >> 20, 4, 32)));
}

inline size_t aligned_bytes(int64_t count, size_t value_bytes) {
  return ceil_div(static_cast<size_t>(count) * value_bytes, 16) * 16;
}

/// For the nodes of all rounds but the last, each of which divides `length` by `factor`.
inline size_t rounds_bytes(int64_t length, int64_t others, int factor, size_t value_bytes) {
  size_t bytes = 0;
  while ((length = ceil_div(length, factor)) > 1) bytes += aligned_bytes(length * others, value_bytes);
  return bytes;
}

}  // namespace detail

/// For execute_reduce over `extent`, with an Operation that combines values of type T.
template <class T>
size_t reduce_scratch_bytes(const Extent& extent) {
  return detail::rounds_bytes(extent.width, extent.rows(), kPieceLength, sizeof(T));
}

/// For execute_whole_reduce.
template <class T>
size_t whole_reduce_scratch_bytes(const Extent& extent) {
  return reduce_scratch_bytes<T>({extent.elements()});
}

/// For execute_column_reduce.
template <class T>
size_t column_reduce_scratch_bytes(const Extent& extent) {
  return detail::rounds_bytes(extent.height, extent.width * extent.depth, detail::kLeastReducedRows,
                              sizeof(T));
}

/// For each ColumnTotal of a row program.
template <class T>
size_t column_total_scratch_bytes(const Extent& extent) {
  const Extent turns{extent.width, detail::ceil_div(extent.rows(), detail::rows_in_turn(extent))};
  return detail::aligned_bytes(turns.elements(), sizeof(T)) +
         detail::rounds_bytes(turns.height, turns.width, detail::kRowsInARoundOfTotals, sizeof(T));
}

/// For execute_scan over `extent`, with values of type T.
template <class T>
size_t scan_scratch_bytes(const Extent& extent) {
  return detail::look_back_bytes(detail::ScanAxis::kX, extent, detail::kMostJoinedBytes<T>);
}

/// For execute_column_scan.
template <class T>
size_t column_scan_scratch_bytes(const Extent& extent) {
  return detail::look_back_bytes(detail::ScanAxis::kY, extent, detail::kMostJoinedBytes<T>);
}

inline size_t partition_scratch_bytes(int64_t items, int groups) {
  const int64_t tiles = detail::partition_tiles(items);
  return tiles == 1 ? 0 : static_cast<size_t>(tiles * groups) * sizeof(int32_t);
}

}  // namespace lanefuse
