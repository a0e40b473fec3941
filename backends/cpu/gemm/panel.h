#pragma once

#include <lanefuse/backends/cpu/runtime/arena.h>
#include <lanefuse/backends/cpu/simd/bf16_lanes.h>
#include <lanefuse/backends/cpu/simd/lane_math.h>
#include <lanefuse/backends/cpu/simd/square.h>
#include <lanefuse/backends/cpu/tuning.h>
#include <lanefuse/core/execution_model/gemm/factors.h>
#include <lanefuse/core/execution_model/gemm/tensor_core.h>

// Each lane holds one output. So the weights are turned around as they are read, into a panel that stays in
// L1 while the tokens pass by.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Everything goes along k in steps of this length, of which zeros fill up the last.
inline constexpr int kStep = kFloatChain;

/// A tile has at most this many lines of weights.
inline constexpr int kMostSums = 512;

/// Between two tokens' sums. It keeps them in different sets of the cache.
inline constexpr ptrdiff_t kSumsPitch = kMostSums + 16;

/// Some lines of weights, over some of k.
template <class T>
struct Slab {
  const T* first;
  Pitches pitches;
  int lines;
  int depth;

  [[nodiscard]] LF_FN bool is_transposed() const { return pitches.y == 1 && pitches.x != 1; }
  [[nodiscard]] LF_FN Slab part(int line, int k, int most_lines, int most_depth) const {
    return {first + line * pitches.y + k * pitches.x, pitches, std::min(most_lines, lines - line),
            std::min(most_depth, depth - k)};
  }
};

/// Brings a slab to L2 in the order of its memory, a little at each call.
class SlabPrefetcher {
 public:
  template <class T>
  SlabPrefetcher(const Slab<T>& slab, int calls)
      : run_(reinterpret_cast<uintptr_t>(slab.first)),
        pitch_((slab.is_transposed() ? slab.pitches.x : slab.pitches.y) * sizeof(T)),
        run_bytes_((slab.is_transposed() ? slab.lines : slab.depth) * sizeof(T)),
        runs_(slab.is_transposed()  ? slab.depth
              : slab.pitches.x == 1 ? slab.lines
                                    : 0),
        quota_(ceil_div(runs_ * static_cast<int>(run_bytes_ / kLineBytes + 1), std::max(calls, 1))) {}

  LF_FN void advance() {
    uintptr_t at = at_;
    for (int left = quota_; left > 0 && runs_ > 0;) {
      const uintptr_t end = run_ + run_bytes_;
      for (; left > 0 && at < end; --left, at += kLineBytes)
        __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);  // NOLINT(performance-no-int-to-ptr)
      if (at < end) break;
      run_ += pitch_;
      at = run_ / kLineBytes * kLineBytes;
      --runs_;
    }
    at_ = at;
  }

 private:
  static constexpr uintptr_t kLineBytes = 64;

  uintptr_t run_;
  uintptr_t pitch_;
  uintptr_t run_bytes_;
  uintptr_t at_ = run_ / kLineBytes * kLineBytes;
  int runs_;
  int quota_;
};

/// Reads one step of kOutputs lines. It calls `visit(k, vector, values)` with k ascending for each of the
/// vectors that those lines fill. A Word is a float, or for AMX a pair of bf16, which k then counts.
template <class Word, int kOutputs>
class StepReader {
 public:
  static constexpr int kPerWord = std::same_as<Word, uint32_t> ? 2 : 1;

  template <class T>
  static LF_FN void read(const Slab<T>& step, const auto& visit) {
    const bool is_whole = step.lines == kOutputs && step.depth == kStep;
    if (is_whole && step.is_transposed()) return read_across(step.first, step.pitches.x, visit);
    std::array<T, size_t{kOutputs} * kStep> spare;
    const bool is_direct = is_whole && step.pitches.x == 1;
    if (!is_direct) gather(spare.data(), step);
    turn(is_direct ? step.first : spare.data(), is_direct ? step.pitches.y : kStep, visit);
  }

 private:
  static LF_FN void for_each_vector(const auto& visit) {
    with_indices<kOutputs / kLanes>([&](auto... vector) { (visit(vector), ...); });
  }

  template <class T>
  [[gnu::noinline]] static void gather(T* to, const Slab<T> step) {
    std::fill_n(to, kOutputs * kStep, T{});
    for (int line = 0; line < step.lines; ++line) {
      for (int k = 0; k < step.depth; ++k)
        to[line * kStep + k] = step.first[line * step.pitches.y + k * step.pitches.x];
    }
  }

  template <class T>
  static LF_FN void read_across(const T* from, int64_t pitch, const auto& visit) {
#pragma GCC unroll 32
    for (int k = 0; k < kStep / kPerWord; ++k, from += kPerWord * pitch) {
      for_each_vector([&](auto vector) {
        const auto row = [&](int later) {
          return lanefuse::cast<float>(Lanes<T>::load(from + later * pitch + vector * kLanes));
        };
        if constexpr (kPerWord == 2) {
          visit(k, vector, lanefuse::bit_cast<uint32_t>(row(0)) >> 16 | lanefuse::bit_cast<uint32_t>(row(1)));
        } else {
          visit(k, vector, row(0));
        }
      });
    }
  }

  /// bf16 is turned in pairs, which halves the shuffles.
  template <class T>
  static LF_FN void turn(const T* from, int64_t pitch, const auto& visit) {
    constexpr int kPerLane = std::same_as<T, bf16> ? 2 : 1;
    const auto load = [&](const T*& row) {
      const T* const at = std::exchange(row, row + pitch);
      asm("" : "+r"(row));  // Or GCC keeps a pointer for each row, on the stack.
      if constexpr (kPerLane == 2) {
        return hn::BitCast(FloatTag{}, hn::LoadU(hn::Repartition<uint16_t, FloatTag>{},
                                                 reinterpret_cast<const uint16_t*>(at)));
      } else {
        return lanefuse::cast<float>(Lanes<T>::load(at)).raw;
      }
    };
    const auto pass_on = [&](int k, auto vector, Lanes<float> column) {
      const auto pairs = lanefuse::bit_cast<uint32_t>(column);
      if constexpr (kPerWord == 2) {
        visit(k / 2, vector, pairs);
      } else if constexpr (kPerLane == 2) {
        visit(k, vector, lanefuse::bit_cast<float>(pairs << 16));
        visit(k + 1, vector, lanefuse::bit_cast<float>(pairs & 0xffff0000U));
      } else {
        visit(k, vector, column);
      }
    };
#pragma GCC unroll 8
    for (int k = 0; k < kStep; k += kPerLane * kLanes) {
      const T* row = from + k;
      for_each_vector([&](auto vector) {
        with_indices<kLanes>([&](auto... i) {
          const Square columns = transposed({(void(i), load(row))...});
          (pass_on(k + i * kPerLane, vector, Lanes<float>(columns[i])), ...);
        });
        asm volatile("");  // Or GCC starts on the next square, for which there are no registers.
      });
    }
  }
};

/// Fills a panel, which holds Words by k and then by output. With several chains it holds them by chain
/// first.
template <int kOutputs, int kChains = 1, class Word, class T>
__attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN void fill_panel(Word* to, const Slab<T> weights,
                                                                  auto& next) {
  using Reader = StepReader<Word, kOutputs>;
  for (int first = 0; first < weights.depth;
       first += kStep, to += kStep / Reader::kPerWord / kChains * kOutputs) {
    next.advance();
    Reader::read(weights.part(0, first, kOutputs, kStep), [&](unsigned k, int vector, Lanes<Word> values) {
      values.store(to + size_t{k % kChains * kFloatChain + k / kChains} * kOutputs + vector * kLanes);
    });
  }
}

/// Calls `visit(step, its kStep elements)` along some of a token's row. A null row is all zeros.
template <class T>
LF_FN void for_each_step(const Factors<T>& factors, int32_t y, int first_k, int depth, const auto& visit) {
  const T* const row = factors.row(y);
  const int64_t stride = factors.rows.pitches.x;
  for (int k = 0; k < depth; k += kStep) {
    if (row != nullptr && stride == 1 && k + kStep <= depth) {
      visit(k / kStep, row + first_k + k);
    } else {
      std::array<T, kStep> spare{};
      for (int i = 0; row != nullptr && i < std::min(kStep, depth - k); ++i)
        spare[i] = row[(first_k + k + i) * stride];
      visit(k / kStep, spare.data());
    }
  }
}

/// The first `count` elements, or a whole vector, and then zeros.
template <class T>
LF_FN Lanes<float> widened_lanes(const T* from, int count) {
  if (count >= kLanes) return lanefuse::cast<float>(Lanes<T>::load(from));
  return lanefuse::cast<float>(
      Lanes<T>(hn::LoadN(Tag<T>{}, reinterpret_cast<const hn::TFromD<Tag<T>>*>(from), count)));
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
