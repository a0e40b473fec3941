#pragma once

#include "../fixtures/reference/gradients.h"
#include "shipped_ops.h"

using reference::folded;
using reference::generated;

template <class T>
Values drawn(const lf::Dims& shape, unsigned seed, float limit = 2) {
  return to_doubles(random_values<T>(count_of(shape), seed, limit));
}

/// Calls `check(T{}, shape, placement)` for a length of each kernel, and for rows enough to take turns.
template <class Check>
void for_each_backward_shape(const Check& check) {
  for_each_float_type([&](auto type) {
    for (const int64_t width : {7, 48, 771, 4096, 12'288, 50'000}) {
      SCOPED_TRACE(lf::detail::join(lf::kDTypeOf<decltype(type)>, " by ", width));
      check(type, lf::Dims{width == 48 ? 2100 : 5, width},
            kPlacements[width == 771 ? 3
                        : width == 7 ? 4
                                     : 0]);
    }
  });
}
