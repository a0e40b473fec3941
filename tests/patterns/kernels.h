#pragma once

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>
#include <lanefuse/core/execution_model/reduce/ranking.h>
#include <lanefuse/core/math/random.h>

#include "../kernel_support.h"

enum class Function : uint8_t {
  kExp,
  kExpNegAbs,
  kSigmoid,
  kTanh,
  kErf,
  kRsqrt,
  kSqrt,
  kMinWithZero,
  kMaxWithZero,
  kExp2AsBf16,
  kExp2AsFp16,
  kLog,
  kLog2,
  kLog1p,
  kExp2,
  kExpm1,
  kSin,
  kCos,
  kFloor,
  kCeil,
  kRound,
  kOneWithSign,
  kClampedToOne
};
enum class Remap : uint8_t { kRollRows, kMirror, kSwapColumns2And3 };

template <class Stream>
struct Chains {
  /// LeakyRelu(0.25) of a * 3 + b.
  static void leaky(Stream stream, lf::TF fusion, In<float> a, In<lf::fp16> b, Out<lf::bf16> out);
  /// x / 2 + 1, as a byte.
  static void bytes(Stream stream, lf::TF fusion, In<uint8_t> x, Out<uint8_t> out);
  /// 1000 / x, through an exec() of plain scalars.
  static void divide(Stream stream, lf::TF fusion, In<int32_t> x, Out<int64_t> out);
  /// The same of each row's last value that is not zero, so far.
  static void divide_scanned(Stream stream, In<int32_t> x, Out<int64_t> out);
  /// Every operator, mixed into one integer.
  static void operators(Stream stream, lf::TF fusion, In<int32_t> a, In<float> b, Out<int32_t> out);
  /// Reads through two nested wrappers, and writes through one. Rows past `rows` read -1.
  static void remapped(Stream stream, lf::TF fusion, Remap remap, int64_t rows, In<float> x, Out<float> out);
  /// Copies the top left corner of x.
  static void corner(Stream stream, lf::TF fusion, In<float> x, Out<float> out);
  /// Adds x + 1000 y + 10^6 z, which a Read without hooks makes up.
  static void add_position(Stream stream, lf::TF fusion, In<float> x, Out<float> out);
};

template <class Stream>
struct Math {
  static void power(Stream stream, lf::TF fusion, In<float> x, In<float> y, Out<float> out);
  static void philox(Stream stream, lf::TF fusion, const lf::Philox& philox, In<int32_t> indices,
                     Out<lf::Pixel<uint32_t, 4>> words);
  static void function(Stream stream, lf::TF fusion, Function function, In<float> x, Out<float> out);
  static void narrow(Stream stream, lf::TF fusion, In<float> x, Out<lf::bf16> bf16s, Out<lf::fp16> fp16s,
                     Out<int32_t> ints, Out<uint8_t> bytes);
  static void widen(Stream stream, lf::TF fusion, In<lf::bf16> bf16s, In<lf::fp16> fp16s,
                    Out<float> from_bf16, Out<float> from_fp16);
  /// Casts to each integer type, and that back to float.
  static void through_wide_integers(Stream stream, lf::TF fusion, In<float> x, Out<uint32_t> words,
                                    Out<int64_t> longs, Out<float> from_words, Out<float> from_longs);
};

/// h -> scale * h + shift, in wrapping integers. Composing them is associative but not commutative.
struct Affine {
  uint32_t scale;
  uint32_t shift;
};

template <class Stream>
struct Rows {
  /// Writes x - max to `centred`, and only then uses x again: `stats` gets its sum, minimum, arg-max and
  /// count of positives.
  static void statistics(Stream stream, lf::TF fusion, In<float> x, Out<float> centred, Out<float> stats);
  static void reduce_repeatedly(Stream stream, int times, In<float> x, Out<float> total);
  static void compose(Stream stream, lf::TF fusion, In<Affine> maps, Out<uint32_t> shift);
  /// The recurrence h = scale * h + shift, from 0.
  static void recur(Stream stream, lf::TF fusion, lf::Scratch scratch, In<Affine> maps, Out<uint32_t> h);
  /// The running maximum of x * 2, plus 1.
  static void running_max(Stream stream, lf::TF fusion, lf::Scratch scratch, In<lf::bf16> x, Out<float> out);
  /// The columns of the best that are in play, as many as `columns` has room for.
  static void best_columns(Stream stream, In<float> x, const lf::BestRuns& runs, Out<int32_t> columns);
  static void partition(Stream stream, lf::Scratch scratch, In<int64_t> keys, Out<int32_t> destinations,
                        Out<lf::Group> groups);
};
