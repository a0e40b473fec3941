#pragma once

#include <functional>

#include <lanefuse/backends/cpu/gemm/coded_slab.h>
#include <lanefuse/backends/cpu/runtime/arena.h>

// Takes a tile's operands past a Unit, in pieces that suit the caches. The Unit adds up the products, in an
// order that depends on nothing but k. It has:
//   kOutputs, kPanelDepth                    the size of its panel
//   kMostRows, kPassTokens                   the tokens in a tile, and those that pass a panel together
//   take_tokens(factors, rows, k, depth)     at most kMostRows * kPanelDepth elements, in whole passes
//   add(weights, k, is_first, sums, next)    one panel, from column k of those; it advances `next` once
//                                            for each step that it fills, and for each step of each pass
// It may have has_few_tokens(). If that holds, its add_directly() takes whole slabs in place of add().
// It is given codes only if it has kTakesCodes. Otherwise each panel of them is decoded first.
// It may have a Fallback, which is a Unit for the sums that are not finite or below least_sure_sum(token).

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Multiply-adds need no operand rounded to the other's dtype.
template <class Unit>
concept TakesFloats = requires(Unit unit, Factors<float> tokens) { unit.take_tokens(tokens, Group{}, 0, 0); };

template <class T>
Slab<T> slab_of(const Factors<T>& factors, int line, int group, int lines) {
  return {factors.weights.row(line, group), factors.weights.pitches, lines, factors.depth};
}

template <class T, class AnyFormat>
CodedSlab<AnyFormat> slab_of(const CodedFactors<T, AnyFormat>& factors, int line, int group, int lines) {
  return {&factors.coded, {0, line, group}, lines, factors.depth};
}

/// The products of a slab with the tokens that the Unit has taken, from their column `first_k` on.
template <class Unit, class Prepare = std::identity>
void add_panels(Unit& unit, const auto& slab, int first_k, bool is_first, float* sums, auto& next,
                const Prepare& prepare = {}) {
  for (int line = 0; line < slab.lines; line += Unit::kOutputs) {
    for (int k = 0; k < std::max(slab.depth, 1); k += Unit::kPanelDepth)
      unit.add(prepare(slab.part(line, k, Unit::kOutputs, Unit::kPanelDepth)), first_k + k,
               is_first && k == 0, sums + line, next);
  }
}

template <class Unit>
class TileSums {
 public:
  template <class Operands>
  void multiply(const Operands& factors, const GemmTile& tile, int columns) {
    const int halves = factors.lines / factors.width;
    const int runs = factors.has_pairs_apart ? 2 : 1;
    const auto run = [&](int index) {
      return slab_of(factors, factors.line(tile.column, 2, index), tile.group, columns * halves / runs);
    };
    if constexpr (HasLineFactors<Operands> && !TakesFloats<Unit>) {
      add_runs_with_factors(factors, tile, runs, run);
    } else {
      add_runs(factors, tile, runs, run);
    }
    if (halves > runs) separate_pairs(tile.rows.size, columns);
    if constexpr (requires { typename Unit::Fallback; }) redo_doubtful(factors, tile, columns);
  }

  /// With pairs, the ups follow at kMostSums / 2.
  [[nodiscard]] const float* sums(int y) const { return &sums_[y * kSumsPitch]; }

 private:
  static constexpr bool kMayNeedNoPanel = requires(Unit unit) { unit.has_few_tokens(); };

  /// `run(index)` gives the slab of a run of lines.
  template <class Operands, class T = typename Operands::Element>
  void add_runs(const Operands& factors, const GemmTile& tile, int runs, const auto& run) {
    // A slab is what is prefetched in one piece, so it is long in the direction of the weights' memory.
    const bool is_transposed = run(0).is_transposed();
    const int passes = ceil_div(tile.rows.size, Unit::kPassTokens);
    const int room = Unit::kMostRows / Unit::kPassTokens / passes * Unit::kPanelDepth;
    const int longest =
        kMayNeedNoPanel && passes == 1 ? kLongestStreamedRun : int{kLongestRunBytes / sizeof(T)};
    const int slab_depth = is_transposed ? Unit::kPanelDepth : std::min(room, longest);
    for (int k = 0; k < std::max(factors.depth, 1); k += slab_depth) {
      unit_.take_tokens(factors, tile.rows, k, std::min(slab_depth, factors.depth - k));
      const int slab_lines = is_transposed || needs_no_panel() ? run(0).lines : Unit::kOutputs;
      for (int index = 0; index < runs; ++index) {
        for (int line = 0; line < run(0).lines; line += slab_lines) {
          const auto next =
              line + slab_lines < run(0).lines ? run(index).part(line + slab_lines, k, slab_lines, slab_depth)
              : index + 1 < runs               ? run(1).part(0, k, slab_lines, slab_depth)
              : k + slab_depth < factors.depth ? run(0).part(0, k + slab_depth, slab_lines, slab_depth)
                                               : decltype(run(0)){};
          add_slab<T>(run(index).part(line, k, slab_lines, slab_depth), next, passes, k == 0,
                      &sums_[index * kMostSums / 2 + line]);
        }
      }
    }
  }

  void add_runs_with_factors(const auto& factors, const GemmTile& tile, int runs, const auto& run) {
    ArenaArray<float, kMostSums> line_factors;
    for (int index = 0; index < runs; ++index)
      find_line_factors(run(index), &line_factors[index * kMostSums / 2]);
    add_runs(factors, tile, runs, [&](int index) {
      auto slab = run(index);
      slab.line_factors = &line_factors[index * kMostSums / 2];
      return slab;
    });
    const int lines = run(0).lines;
    for (int y = 0; y < tile.rows.size; ++y) {
      for (int first = 0; first < runs * kMostSums / 2; first += kMostSums / 2) {
        float* const row = &sums_[y * kSumsPitch];
        for (int i = first; i < first + lines; ++i) row[i] = without_factor(row[i], line_factors[i]);
      }
    }
  }

  [[nodiscard]] bool needs_no_panel() const {
    if constexpr (kMayNeedNoPanel) return unit_.has_few_tokens();
    return false;
  }

  template <class T, class AnySlab>
  void add_slab(const AnySlab& slab, const AnySlab& next, int passes, bool is_first, float* sums) {
    if constexpr (kMayNeedNoPanel) {
      if (unit_.has_few_tokens()) return unit_.add_directly(slab, next, is_first, sums);
    }
    SlabPrefetcher prefetcher(
        memory_of(next), ceil_div(slab.lines, Unit::kOutputs) * ceil_div(slab.depth, kStep) * (1 + passes));
    if constexpr (std::same_as<AnySlab, Slab<T>> || requires { Unit::kTakesCodes; }) {
      add_panels(unit_, slab, 0, is_first, sums, prefetcher);
    } else {
      constexpr ptrdiff_t kPitch =
          Unit::kPanelDepth + kStep;  // It keeps lines in different sets of the cache.
      ArenaArray<std::conditional_t<TakesFloats<Unit>, float, T>, Unit::kOutputs * kPitch> weights;
      add_panels(unit_, slab, 0, is_first, sums, prefetcher,
                 [&](const AnySlab& panel) { return decoded(panel, weights.data(), kPitch); });
    }
  }

  /// Calls `visit(place, sums, which are sure)` for each vector of a token's sums.
  LF_FN void for_each_vector(int y, int halves, int columns, const auto& visit) const {
    for (int first = 0; first < halves * kMostSums / 2; first += kMostSums / 2) {
      for (int x = 0; x < columns; x += kLanes) {
        const auto found = Lanes<float>::load(sums(y) + first + x);
        const auto size = lanefuse::abs(found);
        visit(first + x, found,
              (size >= unit_.least_sure_sum(y) && size < kInfinity) || lane_numbers() >= columns - x);
      }
    }
  }

  /// Only the doubtful sums change, so none depends on what else is in its tile.
  void redo_doubtful(const auto& factors, const GemmTile& tile, int columns) {
    const int halves = factors.lines / factors.width;
    int first = tile.rows.size;
    int end = 0;
    for (int y = 0; y < tile.rows.size; ++y) {
      Lanes<bool> all_sure = true;
      for_each_vector(y, halves, columns, [&](int, auto, auto sure) { all_sure = all_sure && sure; });
      if (!lanewise_any(!all_sure)) continue;
      first = std::min(first, y);
      end = y + 1;
    }
    for (; first < end; first += Unit::Fallback::kMostRows) {
      const int rows = std::min(Unit::Fallback::kMostRows, end - first);
      TileSums<typename Unit::Fallback> again;
      again.multiply(factors, {{tile.rows.start + first, rows}, tile.group, tile.column}, columns);
      for (int y = first; y < first + rows; ++y) {
        for_each_vector(y, halves, columns, [&](int x, auto found, auto sure) {
          lanefuse::select(sure, found, Lanes<float>::load(again.sums(y - first) + x))
              .store(&sums_[y * kSumsPitch + x]);
        });
      }
    }
  }

  void separate_pairs(int rows, int columns) {
    for (int y = 0; y < rows; ++y) {
      std::array<Pixel<float, 2>, kMostSums / 2> pairs;
      float* const row = &sums_[y * kSumsPitch];
      std::memcpy(pairs.data(), row, columns * sizeof(pairs[0]));
      for (int x = 0; x < columns; ++x) {
        row[x] = pairs[x][0];
        row[kMostSums / 2 + x] = pairs[x][1];
      }
    }
  }

  Unit unit_;
  ArenaArray<float, Unit::kMostRows * kSumsPitch> sums_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
