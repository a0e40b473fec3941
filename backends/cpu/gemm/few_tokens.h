#pragma once

#include <lanefuse/backends/cpu/gemm/coded_slab.h>

// For so few tokens that a panel would not pay, the weights are multiplied as they lie. The order is
// FmaUnit's native one: in each block of k, kLanes chains take the words in turns, and are then added up.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

inline constexpr int kBlockWords = kLanes * kFloatChain;

/// Tokens as Words, each of which zeros fill up to whole steps, and their sums.
template <class Terms>
struct FewTokens {
  static constexpr int kMostAcross = 4;  // With transposed weights.
  static constexpr int kMost = std::max(4, kLanes / 2 * Terms::kPerWord);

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
  static constexpr int kRowsAtOnce = 4;  // Of the weights' memory.
  static constexpr int kTokensAtOnce = kLanes / kRowsAtOnce;
  static constexpr int kPerWord = Terms::kPerWord;
  static constexpr int kBlock = kBlockWords * kPerWord;

  template <class T>
  using Rows = std::array<const T*, kRowsAtOnce>;
  using Lines = std::array<int, kRowsAtOnce>;
  using Distances = std::array<intptr_t, kRowsAtOnce>;

  /// Calls `visit(x, count)` for each kWidth elements along some rows, and prefetches what lies `ahead` bytes
  /// on.
  template <int kWidth, class T>
  static LF_FN void along(const Rows<T>& rows, int end, const Distances& ahead, const auto& visit) {
    constexpr int kLine = 64 / sizeof(T);
    ptrdiff_t x = 0;
    for (; x + kLine <= end; x += kLine) {
      with_indices<kRowsAtOnce>([&](auto... i) {
        (__builtin_prefetch(reinterpret_cast<const char*>(rows[i] + x) + ahead[i], 0, 2), ...);
      });
      with_indices<kLine / kWidth>([&](auto... i) { (visit(x + i * kWidth, kWidth), ...); });
    }
#pragma GCC unroll 1
    for (; x < end; x += kWidth) visit(x, static_cast<int>(end - x));
  }

  static LF_FN intptr_t distance(const void* from, const void* to) {
    return to != nullptr ? reinterpret_cast<intptr_t>(to) - reinterpret_cast<intptr_t>(from) : 0;
  }

  /// A vector holds the chains of one row and one token, so kTokensAtOnce fill a square. Its lanes then give
  /// the totals, by token and by row. `for_each_vector(visit)` calls `visit(row, k, weights)` for one block.
  template <int kTokens>
  [[nodiscard]] LF_FN Lanes<float> with_block(Lanes<float> totals, int first_token,
                                              const auto& for_each_vector) const {
    return with_indices<kTokens>([&](auto... token) LANEFUSE_DETAIL_INLINE {
      const std::array tokens{values + std::min<int>(first_token + token, count - 1) * pitch...};
      // Braces would not do: on Arm, Highway's vectors have a constructor that leaves them unset.
      Square chains =
          with_indices<kLanes>([](auto... i) { return Square{((void)i, hn::Zero(FloatTag{}))...}; });
      for_each_vector([&](auto row, ptrdiff_t k, Lanes<float> weights) LANEFUSE_DETAIL_INLINE {
        const auto extend = [&](auto& chain, const float* own) LANEFUSE_DETAIL_INLINE {
          chain =
              Terms::extended(weights, Lanes<float>::load(own + size_t(k) / kPerWord), Lanes<float>(chain))
                  .raw;
        };
        (extend(chains[token * kRowsAtOnce + row], tokens[token]), ...);
      });
      const Square turned = transposed(chains);
      with_indices<kLanes>([&](auto... i) { ((totals = totals + Lanes<float>(turned[i])), ...); });
      return totals;
    });
  }

  /// One block of some rows, for all tokens. Their elements lie from `first_k` on.
  template <int kTokens, class T>
  LF_FN void add_rows(const Rows<T>& rows, int first_k, int depth, intptr_t ahead, float* totals) const {
    const int passes = kTokens == 1 && kTokensAtOnce > 1 ? 1 : ceil_div(count, kTokens);
    for (int pass = 0; pass < passes; ++pass, totals += kLanes) {
      // The passes share the prefetching, so that memory is busy in all.
      const auto own = with_indices<kRowsAtOnce>(
          [&](auto... i) { return Distances{(i * passes / kRowsAtOnce == pass ? ahead : 0)...}; });
      with_block<kTokens>(Lanes<float>::load(totals), pass * kTokens,
                          [&](const auto& visit) LANEFUSE_DETAIL_INLINE {
                            along<kLanes * kPerWord>(
                                rows, depth, own, [&](ptrdiff_t k, int left) LANEFUSE_DETAIL_INLINE {
                                  with_indices<kRowsAtOnce>([&](auto... i) LANEFUSE_DETAIL_INLINE {
                                    (visit(i, first_k + k, Terms::load(rows[i] + k, left)), ...);
                                  });
                                });
                          })
          .store(totals);
    }
  }

  template <class T>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_rows_for_many(const Rows<T> rows, int first_k,
                                                                           int depth, intptr_t ahead,
                                                                           float* totals) const {
    add_rows<kTokensAtOnce>(rows, first_k, depth, ahead, totals);
  }

  template <class T>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_plain(const Slab<T> slab,
                                                                   const Slab<T>& next) const {
    Lines lines;
    add_along(
        slab, next.first, [&](const Lines& next_lines) { lines = next_lines; },
        [&](int k, int depth, intptr_t ahead, float* totals) LANEFUSE_DETAIL_INLINE {
          const Rows<T> rows = with_indices<kRowsAtOnce>(
              [&](auto... i) { return Rows<T>{slab.first + lines[i] * slab.pitches.y + k...}; });
          count == 1 ? add_rows<1>(rows, k, depth, ahead, totals)
                     : add_rows_for_many(rows, k, depth, ahead, totals);
        });
  }

  template <class Format, class AnyFormat>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_coded(const Format& format,
                                                                   const CodedSlab<AnyFormat> slab,
                                                                   const void* next) const {
    using Element = typename Terms::Element;
    LineDecoder<Format, kRowsAtOnce, Terms> decoder(format, slab);
    constexpr int kLine = 64 / decoder.kStepBytes * kStep;
    ArenaArray<float, size_t{kRowsAtOnce} * kBlockWords> kept;  // For several tokens.
    const auto add_block = [&](int begin, int depth, intptr_t ahead, float* totals) LANEFUSE_DETAIL_INLINE {
      const auto decode = [&](const auto& visit) LANEFUSE_DETAIL_INLINE {
        with_indices<kRowsAtOnce>([&](auto... i) LANEFUSE_DETAIL_INLINE {
          ptrdiff_t k = begin;
          for (; k + kStep <= begin + depth; k += kStep) {
            if (k % kLine == 0)
              (__builtin_prefetch(decoder.bytes(i) + k * Format::kCodeBits / 8 + ahead, 0, 2), ...);
            (decoder.for_whole_step(i, k, visit), ...);
          }
          if (k < begin + depth) (decoder.for_last_step(i, k, visit), ...);
        });
      };
      if (count == 1) return with_block<1>(Lanes<float>::load(totals), 0, decode).store(totals);
      float* const block = kept.data();
      decode([&](auto i, ptrdiff_t k, Lanes<float> weights) LANEFUSE_DETAIL_INLINE {
        weights.store(block + i * kBlockWords + size_t(k - begin) / kPerWord);
      });
      const auto rows = with_indices<kRowsAtOnce>([&](auto... i) {
        return Rows<Element>{reinterpret_cast<const Element*>(block + i * kBlockWords)...};
      });
      add_rows_for_many(rows, begin, ceil_div(depth, kStep) * kStep, 0, totals);
    };
    add_along(slab, next, [&](const Lines& lines) { decoder.start(lines); }, add_block);
  }

  /// Each of the rows at once goes through a strip of the slab, so that short lines too are read in long
  /// runs. `start(lines)` gives the rows their lines, and `add_block(k, depth, bytes ahead, totals)` adds a
  /// block of them.
  LF_FN void add_along(const auto& slab, const void* next, const auto& start, const auto& add_block) const {
    const auto memory = memory_of(slab);
    const int strip = ceil_div(slab.lines, kRowsAtOnce);
    const int line_bytes = std::max<int>(1, memory.depth * sizeof(*memory.first));
    const int lead = ceil_div(kPrefetchedBytes, line_bytes);
    // By line of the strip, by token and by row, with room for a whole square.
    const int size = ceil_div(count, kTokensAtOnce) * kLanes;
    ArenaArray<float, size_t{kMostSums} * kMost> totals;
    const auto for_each_total = [&](const auto& visit) {
      for (int token = 0; token < count; ++token) {
        for (int i = 0; i < kRowsAtOnce; ++i) {
          const ptrdiff_t first = token * kSumsPitch + i * strip;
          for (int line = 0; line < strip; ++line)
            visit(totals[line * size + token * kRowsAtOnce + i], sums[first + line]);
        }
      }
    };
    std::fill_n(totals.data(), strip * size, 0.0F);
    for_each_total([](float& total, float sum) { total = sum; });
    for (int line = 0; line < strip; ++line) {
      start(with_indices<kRowsAtOnce>(
          [&](auto... i) { return Lines{std::min<int>(i * strip + line, slab.lines - 1)...}; }));
      const auto* const own_line = memory.first + line * memory.pitches.y;
      const intptr_t lines_bytes = memory.pitches.y * sizeof(*own_line);
      const intptr_t ahead = line + lead < strip
                                 ? lead * lines_bytes
                                 : distance(own_line, next) + (line + lead - strip) * lines_bytes;
      for (int k = 0; k < slab.depth; k += kBlock)
        add_block(k, std::min(kBlock, slab.depth - k), ahead, &totals[line * size]);
    }
    for_each_total([](float total, float& sum) { sum = total; });
  }

  /// A vector holds one chain of several lines. The slab is one block.
  template <class T>
  __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void add_across(const Slab<T> slab,
                                                                    const Slab<T>& next) const {
    ArenaArray<float, size_t{kMostAcross} * kMostSums> chains;
    constexpr int kWords = kRowsAtOnce / kPerWord;  // At once.
    constexpr int kReach = kWords * kLanes;
    static constinit std::array<T, kMostSums> zeros{};
    const int words = ceil_div(slab.depth, kPerWord);
    const auto row_of = [&](int word) { return slab.first + word * kPerWord * slab.pitches.x; };
    for (int chain = 0; chain < std::min(kLanes, words); ++chain) {
      for (int first = chain; first < words; first += kReach) {
        Rows<T> rows;
        for (int i = 0; i < kRowsAtOnce; ++i) {
          const int k = (first + i / kPerWord * kLanes) * kPerWord + i % kPerWord;
          rows[i] = k < slab.depth ? slab.first + k * slab.pitches.x : zeros.data();
        }
        const bool is_last = first + kReach >= words;
        const T* const later = !is_last             ? row_of(first + kReach)
                               : chain + 1 < kLanes ? row_of(chain + 1)
                                                    : next.first;
        for (int token = 0; token < count; ++token) {
          float* const own = &chains[token * kMostSums];
          float* const totals = sums + token * kSumsPitch;
          with_indices<kWords>([&](auto... i) {
            const std::array<Lanes<float>, kWords> value{
                (first + i * kLanes < words ? values[token * pitch + first + i * kLanes] : 0.0F)...};
            const intptr_t ahead = token == 0 ? distance(rows[0], later) : 0;
            along<kLanes>(rows, slab.lines, {ahead, ahead, ahead, ahead}, [&](ptrdiff_t x, int left) {
              const auto weights = [&](int word) {
                return with_indices<kPerWord>([&](auto... part) {
                  return Terms::word_of(widened_lanes(rows[word * kPerWord + part] + x, left)...);
                });
              };
              Lanes<float> sum = first == chain ? 0.0F : Lanes<float>::load(own + x);
              ((sum = Terms::extended(weights(i), value[i], sum)), ...);
              is_last ? (Lanes<float>::load(totals + x) + sum).store(totals + x) : sum.store(own + x);
            });
          });
        }
      }
    }
  }
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
