#pragma once

#include <lanefuse/core/data/scratch.h>

#include "../kernel_support.h"

/// A value of 64 bytes.
using Counters = std::array<uint32_t, 16>;
using FloatPair = lf::Pixel<float, 2>;

/// Programs as users write them, which lean on more of the language than the shipped ops do.
template <class Stream>
struct Language {
  /// Halves x until its maximum is below 1, into y. `facts` gets the length over the count of positives, the
  /// number of halvings, the element of `dense` at x's arg-max, and the mean of x as integers.
  static void steered_by_reductions(Stream stream, In<float> x, const float* dense, Out<float> y,
                                    Out<float> facts);
  /// For rows of zeros with one 1 and one -1: `total` gets the sum of `dense` at their columns, three times
  /// each.
  static void steered_in_a_lambda(Stream stream, In<float> x, const float* dense, Out<float> total);
  /// y = x * scales[0], and `sizes` gets how many scales the row has.
  static void scale_rows(Stream stream, In<float> x, In<float> scales, Out<float> y, Out<int32_t> sizes);
  /// The same with scales that come through a chain.
  static void scale_rows_by_chain(Stream stream, In<float> x, In<float> scales, Out<float> y,
                                  Out<int32_t> sizes);
  /// Through a Read that doubles and a Write that adds 1, both derived from ones with hooks.
  static void through_derived(Stream stream, lf::TF fusion, In<float> x, Out<float> y);
  /// Each channel's running products, and its whole row's.
  static void products(Stream stream, lf::Scratch scratch, In<FloatPair> x, Out<FloatPair> running,
                       Out<FloatPair> whole);
  static void running_counters(Stream stream, lf::Scratch scratch, In<Counters> x, Out<Counters> sums);
};
