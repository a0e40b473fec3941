#pragma once

#include <lanefuse/backends/cpu/simd/lane_math.h>
#include <lanefuse/core/execution_model/reduce/ranking.h>
#include <lanefuse/core/execution_model/row/row.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A rank that at least k reach and few others do. The ranks are dealt into 32 hands, and the k-th best of
/// the hands' best is taken.
LF_FN int32_t lower_bound_of_best(const int32_t* ranks, int length, int k) {
  const Tag<int32_t> ints;
  std::array<int32_t, kMaxSelected> hands;
  for (int hand = 0; hand < kMaxSelected; hand += kLanes) {
    auto best = hn::Set(ints, Rank::kBelowAll);
    for (int x = hand; x < length; x += kMaxSelected) best = hn::Max(best, hn::LoadU(ints, ranks + x));
    hn::StoreU(best, ints, &hands[hand]);
  }
  auto bound = hn::Set(ints, Rank::kBelowAll);
  for (int hand = 0; hand < kMaxSelected; hand += kLanes) {
    const auto own = hn::LoadU(ints, &hands[hand]);
    auto at_least_own = hn::Set(ints, kMaxSelected);
    for (const int32_t other : hands)
      at_least_own = hn::Add(at_least_own, hn::VecFromMask(ints, hn::Gt(own, hn::Set(ints, other))));
    bound = hn::Max(bound, hn::IfThenElse(hn::Gt(at_least_own, hn::Set(ints, k - 1)), own, bound));
  }
  return hn::ReduceMax(ints, bound);
}

/// Calls `take(place, rank, column)` for the k best of `length` ranks, in no order. `ranks` has room for one
/// more vector, and is overwritten.
///
/// Few ranks pass the bound. Each of those finds its place by counting the others that beat it, which needs
/// no branch on the data.
template <class Take>
LF_FN void take_best(int32_t* ranks, int length, int k, const Take& take) {
  const Tag<int32_t> ints;
  const auto none = hn::Set(ints, Rank::kBelowAll);
  hn::StoreU(none, ints, ranks + length);
  const auto bound = hn::Set(ints, std::max(lower_bound_of_best(ranks, length, k), Rank::kBelowAll + 1) - 1);

  std::array<int32_t, kMaxSelectionLength> columns;
  int count = 0;
  for (int first = 0; first < length; first += 64) {
    uint64_t passed = 0;
    for (int x = first; x < std::min(length, first + 64); x += kLanes) {
      std::array<uint8_t, 8> bits{};
      hn::StoreMaskBits(ints, hn::Gt(hn::LoadU(ints, ranks + x), bound), bits.data());
      passed |= uint64_t{bits[0] + bits[1] * 256U} << (x - first);
    }
    for (; passed != 0; passed &= passed - 1) columns[count++] = first + std::countr_zero(passed);
  }
  for (int i = 0; i < count; ++i) ranks[i] = ranks[columns[i]];
  hn::StoreU(none, ints, ranks + count);

  for (int i = 0; i < count; ++i) {
    int place = 0;
    for (int x = 0; x < count && place < k; x += kLanes) {
      // An equal rank in an earlier column wins too.
      const auto earlier = hn::VecFromMask(ints, hn::Lt(hn::Iota(ints, x), hn::Set(ints, i)));
      place += static_cast<int>(
          hn::CountTrue(ints, hn::Gt(hn::LoadU(ints, ranks + x), hn::Add(hn::Set(ints, ranks[i]), earlier))));
    }
    if (place < k) take(place, ranks[i], columns[i]);
  }
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
