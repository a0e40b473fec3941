#pragma once

#include <lanefuse/backends/cpu/gemm/coded_slab.h>

// For so few tokens that only memory's speed counts, the weights are multiplied as they lie. The order is
// FmaUnit's native one: in each block of k, kLanes chains take the products in turns, and are then added up.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

inline constexpr int kBlock = kLanes * kFloatChain;

/// SSE4 has no fused multiply-add.
LF_FN Lanes<float> multiply_add(Lanes<float> a, Lanes<float> b, Lanes<float> c) {
  return Lanes<float>(hn::MulAdd(a.raw, b.raw, c.raw));
}

/// Widened tokens, each of which zeros fill up to whole steps, and their sums.
struct FewTokens {
  static constexpr int kMost = 4;
  static constexpr int kRowsAtOnce = 4;  // Of the weights' memory.

  const float* values;
  ptrdiff_t pitch;
  int count;
  float* sums;

  /// `next` is prefetched. The slab has one of its pitches 1.
  template <class T>
  void add(const Slab<T>& slab, const Slab<T>& next) const {
    slab.is_transposed() ? add_across(slab, next) : add_plain(slab, next);
  }

  template <class AnyFormat>
  void add(const CodedSlab<AnyFormat>& slab, const CodedSlab<AnyFormat>& next) const {
    slab.weights->format.dispatch([&](const auto& format) { add_coded(format, slab, next.bytes().first); });
  }

 private:
  static constexpr int kMostBlocks = kLongestRunBytes / 2 / kBlock;

  template <class T>
  using Rows = std::array<const T*, kRowsAtOnce>;

  /// Calls `visit(x, count)` for each vector along some rows, and prefetches what lies `ahead` bytes on.
  template <class T>
  static LF_FN void along(const Rows<T>& rows, int begin, int end, intptr_t ahead, const auto& visit) {
    constexpr int kLine = 64 / sizeof(T);
    ptrdiff_t x = begin;
    for (; x + kLine <= end; x += kLine) {
      for (const T* row : rows) __builtin_prefetch(reinterpret_cast<const char*>(row + x) + ahead, 0, 2);
      with_indices<kLine / kLanes>([&](auto... i) { (visit(x + i * kLanes, kLanes), ...); });
    }
#pragma GCC unroll 1
    for (; x < end; x += kLanes) visit(x, static_cast<int>(end - x));
  }

  static LF_FN intptr_t distance(const void* from, const void* to) {
    return to != nullptr ? reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from) : 0;
  }

  template <class T>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_plain(const Slab<T> slab,
                                                                   const Slab<T>& next) const {
    Rows<T> rows;
    add_along(
        slab, next.first, [&](int i, int line) { rows[i] = slab.first + line * slab.pitches.y; },
        [&](int token, int begin, int end, intptr_t ahead, const auto& visit) {
          along(rows, begin, end, token == 0 ? ahead : 0, [&](ptrdiff_t k, int left) {
            with_indices<kRowsAtOnce>(
                [&](auto... i) { (visit(i, k, widened_lanes(rows[i] + k, left)), ...); });
          });
        });
  }

  template <class Format, class AnyFormat>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_coded(const Format& format,
                                                                   const CodedSlab<AnyFormat> slab,
                                                                   const void* next) const {
    LineDecoder<Format, kRowsAtOnce> decoder(format, slab);
    constexpr int kLine = 64 / decoder.kStepBytes * kStep;
    const auto start = [&](int i, int line) { decoder.start(i, line); };
    const auto decode = [&](int begin, int end, intptr_t ahead, const auto& visit) LANEFUSE_DETAIL_INLINE {
      with_indices<kRowsAtOnce>([&](auto... i) LANEFUSE_DETAIL_INLINE {
        ptrdiff_t k = begin;
        for (; k + kStep <= end; k += kStep) {
          if (k % kLine == 0)
            (__builtin_prefetch(decoder.bytes(i) + k * Format::kCodeBits / 8 + ahead, 0, 2), ...);
          (decoder.for_whole_step(i, k, visit), ...);
        }
        if (k < end) (decoder.for_last_step(i, k, visit), ...);
      });
    };
    if (count == 1) {
      return add_along(slab, next, start,
                       [&](int /*token*/, auto... rest) LANEFUSE_DETAIL_INLINE { decode(rest...); });
    }
    ArenaArray<float, size_t{kRowsAtOnce} * kBlock> kept;  // For the other tokens.
    add_along(slab, next, start,
              [&](int token, int begin, int end, intptr_t ahead, const auto& visit) LANEFUSE_DETAIL_INLINE {
                float* const block = kept.data();
                if (token == 0) {
                  decode(begin, end, ahead,
                         [&](auto i, ptrdiff_t k, Lanes<float> weights)
                             LANEFUSE_DETAIL_INLINE { weights.store(block + i * kBlock + (k - begin)); });
                }
                for (ptrdiff_t k = 0; k < ceil_div(end - begin, kStep) * kStep; k += kLanes) {
                  with_indices<kRowsAtOnce>([&](auto... i) LANEFUSE_DETAIL_INLINE {
                    (visit(i, begin + k, Lanes<float>::load(block + i * kBlock + k)), ...);
                  });
                }
              });
  }

  /// A vector holds one line's chains. Each of the rows at once goes through a strip of the slab, so that
  /// short lines too are read in long runs. `start(i, line)` gives a row its line, and
  /// `for_each_vector(token, begin, end, bytes ahead, visit)` calls `visit(i, k, weights)`.
  LF_FN void add_along(const auto& slab, const void* next, const auto& start,
                       const auto& for_each_vector) const {
    ArenaArray<std::array<Square, kRowsAtOnce>, size_t{kMost} * kMostBlocks> chains;
    const auto memory = memory_of(slab);
    const int blocks = ceil_div(slab.depth, kBlock);
    const int strip = ceil_div(slab.lines, kRowsAtOnce * kLanes) * kLanes;
    for (int line = 0; line < strip; ++line) {
      for (int i = 0; i < kRowsAtOnce; ++i) start(i, std::min(i * strip + line, slab.lines - 1));
      const auto* const own_line = memory.first + std::min(line, slab.lines - 1) * memory.pitches.y;
      const intptr_t ahead = distance(own_line, line + 1 < strip ? own_line + memory.pitches.y : next);
      for (int block = 0; block < blocks; ++block) {
        for (int token = 0; token < count; ++token) {
          with_indices<kRowsAtOnce>([&](auto... i) {
            const float* const row = values + token * pitch;
            std::array<Lanes<float>, kRowsAtOnce> own{(void(i), 0.0F)...};
            for_each_vector(token, block * kBlock, std::min(slab.depth, (block + 1) * kBlock), ahead,
                            [&](auto which, ptrdiff_t k, Lanes<float> weights) LANEFUSE_DETAIL_INLINE {
                              own[which] = multiply_add(weights, Lanes<float>::load(row + k), own[which]);
                            });
            ((chains[token * blocks + block][i][line % kLanes] = own[i].raw), ...);
          });
        }
      }
      if (line % kLanes < kLanes - 1) continue;
      for (int i = 0, first = line + 1 - kLanes; i < kRowsAtOnce && first < slab.lines; ++i, first += strip) {
        for (int token = 0; token < count; ++token) {
          float* const to = sums + token * kSumsPitch + first;
          Lanes<float> total = Lanes<float>::load(to);
          for (int block = 0; block < blocks; ++block) {
            for (const auto& chain : transposed(chains[token * blocks + block][i]))
              total = total + Lanes<float>(chain);
          }
          total.store(to);
        }
      }
    }
  }

  /// A vector holds one chain of several lines. The slab is one block.
  template <class T>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_across(const Slab<T> slab,
                                                                    const Slab<T>& next) const {
    ArenaArray<float, size_t{kMost} * kMostSums> chains;
    constexpr int kReach = kRowsAtOnce * kLanes;
    static constinit std::array<T, kMostSums> zeros{};
    for (int chain = 0; chain < std::min(kLanes, slab.depth); ++chain) {
      for (int first = chain; first < slab.depth; first += kReach) {
        Rows<T> rows;
        for (int i = 0, k = first; i < kRowsAtOnce; ++i, k += kLanes)
          rows[i] = k < slab.depth ? slab.first + k * slab.pitches.x : zeros.data();
        const bool is_last = first + kReach >= slab.depth;
        const T* const later = !is_last             ? rows[0] + kReach * slab.pitches.x
                               : chain + 1 < kLanes ? slab.first + (chain + 1) * slab.pitches.x
                                                    : next.first;
        for (int token = 0; token < count; ++token) {
          float* const own = &chains[token * kMostSums];
          float* const totals = sums + token * kSumsPitch;
          with_indices<kRowsAtOnce>([&](auto... i) {
            const std::array<Lanes<float>, kRowsAtOnce> value{
                (first + i * kLanes < slab.depth ? values[token * pitch + first + i * kLanes] : 0.0F)...};
            along(rows, 0, slab.lines, token == 0 ? distance(rows[0], later) : 0, [&](ptrdiff_t x, int left) {
              Lanes<float> sum = first == chain ? 0.0F : Lanes<float>::load(own + x);
              ((sum = multiply_add(widened_lanes(rows[i] + x, left), value[i], sum)), ...);
              is_last ? (Lanes<float>::load(totals + x) + sum).store(totals + x) : sum.store(own + x);
            });
          });
        }
      }
    }
  }
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
