#pragma once

#include <lanefuse/core/data/scratch.h>

#include "../kernel_support.h"

enum class Across : uint8_t {
  kColumns,   ///< Each one's column.
  kAt,        ///< The element at `amount`.
  kKthValue,  ///< Of the element in place `amount`.
  kKthColumn,
  kScan,      ///< Of x less its minimum, and then less the greatest result; exclusive if `amount` is 1.
  kSums,      ///< Running.
  kProducts,  ///< Running.
  kNeighbour,
  kRunsOf2,  ///< Sums.
  kRunsOf128,
  kShiftedLoad,
  kGather,   ///< From the mirrored column, less `amount`.
  kScatter,  ///< To the same.
  kLoop,     ///< Adds x to itself doubled, `amount` times.
};

/// Two maps x → a x + b of integers, one after the other. It does not commute.
using Affine = lf::Pixel<uint32_t, 2>;

/// What goes from one column to another, and the patterns that combine them.
template <class Stream>
struct Columns {
  static void across(Stream stream, lf::TF fusion, Across what, int64_t amount, In<float> x, Out<float> y);
  static void running_sums(Stream stream, lf::Scratch scratch, In<float> x, Out<float> y);
  /// shifted = row.shift(x, amount), and swapped = row.other_half(x, amount).
  static void move(Stream stream, lf::TF fusion, int64_t amount, In<lf::bf16> x, Out<lf::bf16> shifted,
                   Out<float> swapped);
  /// Each piece's mean.
  static void piece_means(Stream stream, In<float> x, Out<float> means);
  /// y[z][r] = tables[z + 1][r - 1].
  static void pick(Stream stream, In<float> tables, Out<float> y);
  static void repeat(Stream stream, lf::TF fusion, In<float> x, int64_t times, Out<float> y);
  static void unpack(Stream stream, lf::TF fusion, In<uint8_t> x, Out<int32_t> bits, Out<uint8_t> nibbles);
  /// `axis` is 0 for rows, 1 for columns and 2 for all.
  static void compose(Stream stream, lf::TF fusion, lf::Scratch scratch, int axis, In<Affine> x,
                      Out<Affine> y);
  /// Through two ColumnTotals, of x as it is and of x less its row's maximum.
  static void totals(Stream stream, lf::Scratch scratch, In<Affine> x, Out<Affine> composed,
                     Out<float> lowest);
  static void transpose_bytes(Stream stream, lf::TF fusion, In<uint8_t> x, Out<uint8_t> y);
};
