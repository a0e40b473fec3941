#pragma once

#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/core/execution_model/gemm/line_factor.h>

// Finds the factors of a thread's lines, in a pass over their scales before a tile's products start.

namespace lanefuse::detail::cuda {

/// The greater of each two entries that lie side by side in these words.
template <class Entry>
LF_DEVICE uint32_t greater_entries(uint32_t a, uint32_t b) {
  return sizeof(Entry) == 1 ? __vmaxu4(a, b) : sizeof(Entry) == 2 ? __vmaxu2(a, b) : ::max(a, b);
}

/// Each kTeam neighbouring threads have the same kLines lines, and share the search.
template <int kLines, int kTeam>
class LargestScales {
 public:
  /// `line_of(i)` is −1 for a line past the result.
  template <class T, class AnyFormat>
  LF_DEVICE LargestScales(const CodedFactors<T, AnyFormat>& factors, int group, const auto& line_of)
      : codes_(factors.coded), count_(codes_.blocks_in(factors.depth)) {
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const int32_t line = line_of(i);
      first_[i] = codes_.scale_at({0, line < 0 ? factors.lines - 1 : line, group});
    }
    const DType type = codes_.scale_type;
    const auto size_of = [&](uint32_t bits) {
      float scale = 0;
      factors.coded.format.dispatch(
          [&](const auto& format) { scale = format.scale(Codes::widened(bits, type), format.usual_zero()); });
      return __float_as_uint(::fabsf(scale));
    };
    if constexpr (AnyFormat::kKeepsOrder) {
      if (type == DType::u8 || type == DType::e4m3) {
        search_stored<uint8_t>(type == DType::u8 ? ~0U : 0x7f7f7f7fU);
      } else {
        type == DType::f32 ? search_stored<uint32_t>(0x7fffffff) : search_stored<uint16_t>(0x7fff7fff);
      }
    } else {
      search<2>(count_, codes_.scales.pitches.x, [&](uint32_t largest, const std::byte* scale) {
        return ::max(largest, size_of(Codes::bits_at(scale, type)));
      });
    }
#pragma unroll
    for (uint32_t& largest : largest_) {
      largest = Warp{kTeam}.root(Max<uint32_t>{}, largest);
      if (AnyFormat::kKeepsOrder) largest = size_of(largest);
    }
  }

  LF_DEVICE float operator[](int i) const { return __uint_as_float(largest_[i]); }

 private:
  /// Compares the bits of the stored scales, a chunk at a time if it can. The mask leaves out their signs.
  template <class Entry>
  LF_DEVICE void search_stored(uint32_t mask) {
    const Pitches pitches = codes_.scales.pitches;
    const auto with = [&](uint32_t largest, uint32_t word) {
      return greater_entries<Entry>(largest, word & mask);
    };
    if (pitches.x != sizeof(Entry) || !are_whole_chunks(codes_.scales, pitches.y | count_ * pitches.x)) {
      return search<16 / kLines>(count_, pitches.x, [&](uint32_t largest, const std::byte* scale) {
        return ::max(largest, *reinterpret_cast<const Entry*>(scale) & mask);
      });
    }
    search<ceil_div(4, kLines)>(count_ / kChunkElements<Entry>, kChunkBytes,
                                [&](uint32_t largest, const std::byte* scales) {
                                  const uint4 chunk = *reinterpret_cast<const uint4*>(scales);
                                  return with(with(with(with(largest, chunk.x), chunk.y), chunk.z), chunk.w);
                                });
#pragma unroll
    for (uint32_t& largest : largest_) {
      if (sizeof(Entry) <= 2) largest = with(largest, largest >> 16);
      if (sizeof(Entry) == 1) largest = with(largest, largest >> 8);
      largest = static_cast<Entry>(largest);
    }
  }

  /// Past the end it takes the last one again, so that no load lies behind a branch.
  template <int kAtOnce>
  LF_DEVICE void search(int count, int64_t pitch, const auto& with) {
#pragma unroll 1
    for (int first = 0; first < count; first += kAtOnce * kTeam) {
#pragma unroll
      for (int i = 0; i < kAtOnce * kLines; ++i) {
        const int at = ::min(first + i / kLines * kTeam + Warp::lane() % kTeam, count - 1);
        const std::byte* const entry = first_[i % kLines] + at * pitch;
        __builtin_assume(__isGlobal(entry));
        largest_[i % kLines] = with(largest_[i % kLines], entry);
      }
    }
  }

  const Codes& codes_;
  int count_;
  const std::byte* first_[kLines];
  uint32_t largest_[kLines] = {};
};

/// Operands that need none.
struct NoLineFactors {
  static LF_DEVICE float scaled(int /*line*/, float scale) { return scale; }
  static LF_DEVICE float restored(int /*line*/, float sum) { return sum; }
};

template <int kLines>
struct LineFactors {
  float factors[kLines];

  [[nodiscard]] LF_DEVICE float scaled(int line, float scale) const { return scale * factors[line]; }
  [[nodiscard]] LF_DEVICE float restored(int line, float sum) const {
    return without_factor(sum, factors[line]);
  }
};

/// Whole warps call this.
template <int kLines, int kTeam = 4, class Operands>
LF_DEVICE auto find_line_factors(const Operands& factors, int group, const auto& line_of) {
  if constexpr (HasLineFactors<Operands>) {
    const LargestScales<kLines, kTeam> largest(factors, group, line_of);
    int bits = 0;
    factors.coded.format.dispatch([&](const auto& format) { bits = level_bits(format); });
    return with_indices<kLines>(
        [&](auto... i) { return LineFactors<kLines>{{line_factor(bits, largest[i])...}}; });
  } else {
    return NoLineFactors{};
  }
}

template <int kLines, class Operands>
using LineFactorsOf = std::conditional_t<HasLineFactors<Operands>, LineFactors<kLines>, NoLineFactors>;

}  // namespace lanefuse::detail::cuda
