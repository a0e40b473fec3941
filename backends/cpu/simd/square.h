#pragma once

#include <lanefuse/backends/cpu/simd/lanes.h>

// As many vectors as each has lanes, turned in registers.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

using Square = std::array<hn::Vec<FloatTag>, kLanes>;

/// Interleaves each of the first kCount / 2 vectors with its partner, in every run of kCount.
template <int kCount>
LF_FN Square shuffled(const Square& in, const auto& lower, const auto& upper) {
  return with_indices<kLanes>([&](auto... i) {
    const auto one = [&](int at) {
      const int from = at / kCount * kCount + at % kCount / 2;
      return at % 2 == 0 ? lower(in[from], in[from + kCount / 2]) : upper(in[from], in[from + kCount / 2]);
    };
    return Square{one(i)...};
  });
}

LF_FN Square transposed(const Square& rows) {
  const FloatTag d;
  if constexpr (kLanes == 8) {  // AVX2 interleaves within halves.
    const auto lower = [&](auto a, auto b) { return hn::InterleaveLower(d, a, b); };
    const auto upper = [&](auto a, auto b) { return hn::InterleaveUpper(d, a, b); };
    const Square halves = with_indices<kLanes>([&](auto... i) {
      return Square{(i < 4 ? hn::ConcatLowerLower(d, rows[i % 4 + kLanes / 2], rows[i % 4])
                           : hn::ConcatUpperUpper(d, rows[i % 4 + kLanes / 2], rows[i % 4]))...};
    });
    return shuffled<4>(shuffled<4>(halves, lower, upper), lower, upper);
  } else {
    const auto twice = [&](const Square& in) {
      const auto lower = [&](auto a, auto b) { return hn::InterleaveWholeLower(d, a, b); };
      const auto upper = [&](auto a, auto b) { return hn::InterleaveWholeUpper(d, a, b); };
      return shuffled<kLanes>(shuffled<kLanes>(in, lower, upper), lower, upper);
    };
    return kLanes == 4 ? twice(rows) : twice(twice(rows));
  }
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
