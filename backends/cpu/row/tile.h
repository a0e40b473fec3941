#pragma once

#include <algorithm>

#include <lanefuse/backends/cpu/reduce/select.h>
#include <lanefuse/backends/cpu/reduce/tree.h>
#include <lanefuse/backends/cpu/row/expanded.h>
#include <lanefuse/backends/cpu/row/prefetcher.h>
#include <lanefuse/backends/cpu/scan/running_products.h>
#include <lanefuse/backends/cpu/simd/simd.h>
#include <lanefuse/core/execution_model/row/run_window.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Up to kCapacity elements of a row, walked pack by pack by one thread.
template <class Primitives, int kCapacity>
class Tile {
  static_assert(kCapacity <= kReducingWindow, "An absent operand would load past VectorSimd::zeros()");

 public:
  using Simd = Primitives;
  using Short = Tile<Simd, kMaxSelected>;
  static constexpr int kWidth = Simd::kWidth;
  static constexpr int kPacks = kCapacity / kWidth;
  static constexpr int kLoadsAtOnce = 4;

  LF_FN Tile(Simd simd, int length, Prefetcher prefetcher, bool from_end = false)
      : simd_(simd), length_(length), prefetcher_(prefetcher), from_end_(from_end) {}

  [[nodiscard]] LF_FN int length() const { return length_; }
  [[nodiscard]] LF_FN bool from_end() const { return from_end_; }
  [[nodiscard]] LF_FN Short shortened(int length) const { return {Simd{}, length, prefetcher_}; }
  [[nodiscard]] LF_FN Tile cut_to(int length) const { return {simd_, length, prefetcher_}; }
  [[nodiscard]] LF_FN Prefetcher& prefetcher() const { return prefetcher_; }
  static LF_FN bool is_leader() { return true; }

  template <class Expr, class Sink, class... Targets>
    requires(kWidth > 1 && kExpands<Expr>)
  LF_FN void evaluate(const Expr& expr, const Sink& sink, const Targets&... targets) const {
    const Expansion<kCapacity, Expr> expansion(expr, length_);
    evaluate(expansion.expr(), sink, targets...);
  }

  template <class Expr, class Sink, class... Targets>
  LF_FN void evaluate(const Expr& expr, const Sink& sink, const Targets&... targets) const {
    const int whole_packs = length_ / kWidth;
    const auto all_wide = [&]<class For>(For /*simd*/, const auto&... parts) LANEFUSE_DETAIL_INLINE {
      return (parts.template is_wide<For>(x_of(0, whole_packs * kWidth), whole_packs * kWidth) && ...);
    };
    const Simd simd{simd_.streaming && all_wide(VectorSimd::Streamed{}, targets...)};
    int index = 0;
    if (all_wide(simd, expr, targets...)) {
      // A pixel's channels are independent work already.
      constexpr int kGroup =
          kWidth == 1 || AnyPixel<typename Expr::Value> ? 1 : std::min(kPacksAtOnce, kPacks);
      auto ahead = share<(sizeof...(Targets) > 0), Expr>();
      for (; index + kGroup <= whole_packs; index += kGroup) {
        decltype(expr.at(whole(0))) group[kGroup];
#pragma GCC unroll kPacksAtOnce
        for (int i = 0; i < kGroup; ++i) group[i] = expr.at(whole(index + i));
#pragma GCC unroll kPacksAtOnce
        for (int i = 0; i < kGroup; ++i) {
          ahead.at(index + i);
          sink(whole(index + i, simd), group[i]);
        }
      }
    }
    if constexpr (kWidth > 1) {
      for (; index < packs(); ++index) {
        const int count = std::min(kWidth, length_ - index * kWidth);
        const Slot<Simd, false> slot{simd, index, x_of(index, count), count};
        sink(slot, expr.at(slot));
      }
    }
  }

  template <class Op, class Expr>
  [[nodiscard]] LF_FN CombinedBy<Op> root(const Op& op, const Expr& expr) const {
    if constexpr (Expr::kReadsMemory) {
      const auto kept = keep(expr);
      return root(op, as_expr(kept));
    } else {
      return combined<Total<Op, kPacks>>(op, expr).root();
    }
  }

  /// One copy of the tree serves all that reduce with this Operation.
  template <class Op, class Expr>
    requires(!Expr::kReadsMemory)
  [[nodiscard]] LF_FN CombinedBy<Op> root(const Seldom<Op>& op, const Expr& expr) const {
    const Kept<CombinedBy<Op>, Tile> values([&](auto& kept) {
      for (int index = 0; index < std::max(1, packs()); ++index) kept.packs[index] = expr.at(whole(index));
    });
    return root_out_of_line<Op>(*this, op, as_expr(values));
  }

  template <int kRun, class Op, class Expr, class T>
  LF_FN void run_nodes(const Op& op, const Expr& expr, Kept<T, Tile>& results) const {
    constexpr int kRunPacks = std::max(1, kRun / kWidth);
    auto ahead = share<false, Expr>();
    for (int first = 0; first < packs(); first += kRunPacks) {
      const int count = std::min(kRunPacks, packs() - first);
      const int last_lanes = std::min(kWidth, length_ - (first + count - 1) * kWidth);
      const auto pack_at = [&](int index) LANEFUSE_DETAIL_INLINE {
        ahead.at(first + index);
        return expr.at(whole(first + index));
      };
      if constexpr (kRun < kWidth) {
        const auto values = padded(op, pack_at(0), last_lanes).to_array();
        results.packs[first] = Simd::template generate<T>([&](int lane) {
          return op.exec(op.identity(),
                         node_of<kRun>(op, [&](int i) { return values[lane / kRun * kRun + i]; }));
        });
      } else {
        const T node = Total<Op, kRunPacks>(op, count, last_lanes, pack_at).root();
        const auto result = Simd::broadcast(op.exec(op.identity(), node));
        for (int index = 0; index < kRunPacks; ++index) results.packs[first + index] = result;
      }
    }
  }

  template <class T>
  static LF_FN const T* staged(const Kept<T, Tile>& kept) {
    return reinterpret_cast<const T*>(kept.packs.data());
  }

  template <class Op, class Expr, class Link>
  [[nodiscard]] LF_FN auto pack_prefixes(const Op& op, const Expr& expr, Link& link) const {
    using Tree = std::conditional_t<
        kWidth == 1, ScalarLevel<Op, kPacks>,
        std::conditional_t<WordChannels<CombinedBy<Op>>, LanePrefixes<Op, kPacks>, VectorLevel<Op, kPacks>>>;
    if constexpr (kWidth == 1 || Word<CombinedBy<Op>>) {
      auto tree = combined<Tree>(op, expr);
      tree.turn_into_prefixes(link);
      return tree;
    } else {
      auto tree = combined_out_of_line<Tree>(*this, op, expr);
      prefixes_out_of_line(tree, link);
      return tree;
    }
  }

  template <class Expr, class Link>
  [[nodiscard]] LF_FN auto running_products(const Expr& expr, bool exclusive, Link& link) const {
    return combined<RunningProducts<kPacks>>(exclusive, expr, link);
  }

  template <class Expr>
  [[nodiscard]] LF_FN bool may_reach(const Expr& expr, float size) const {
    return root(Max<int32_t>{}, applied(SizeBits{}, expr)) >= std::bit_cast<int32_t>(size);
  }

  template <class Expr, class Filter>
  LF_FN float select(const Expr& expr, int k, [[maybe_unused]] const Filter& filter,
                     Kept<float, Short>& values, Kept<int32_t, Short>& columns) const {
    alignas(64) std::array<int32_t, kCapacity + kLanes> ranks;
    evaluate(applied(Rank{}, expr),
             [&](const auto& slot, const auto& pack) { std::memcpy(&ranks[slot.x], &pack, sizeof(pack)); });
    if constexpr (std::same_as<Filter, RunFilter>) {
      std::array<int32_t, kCapacity> scores;
      filter.apply(
          0, 1, [&](int column) -> int32_t& { return ranks[column]; },
          [&](int run) -> int32_t& { return scores[run]; }, [] {});
    }
    std::array<float, kMaxSelected> best_values{};
    std::array<int32_t, kMaxSelected> best_columns{};
    take_best(ranks.data(), length_, k, [&](int place, int32_t rank, int32_t column) {
      best_values[place] = Rank::value_of(rank);
      best_columns[place] = column;
    });
    std::memcpy(static_cast<void*>(values.packs.data()), best_values.data(), sizeof(best_values));
    std::memcpy(static_cast<void*>(columns.packs.data()), best_columns.data(), sizeof(best_columns));
    return best_values[0];
  }

 private:
  template <class Op, int kMostPacks>
  using Total = std::conditional_t<
      kWidth == 1, ScalarLevel<Op, kMostPacks>,
      std::conditional_t<kTakesAnyOrder<Op>, LanewiseTotal<Op>, VectorTotal<Op, kMostPacks>>>;

  [[nodiscard]] LF_FN int packs() const { return ceil_div(length_, kWidth); }
  [[nodiscard]] LF_FN Slot<Simd, true> whole(int index, Simd simd = {}) const {
    return {simd, index, x_of(index, kWidth), kWidth};
  }
  [[nodiscard]] LF_FN int x_of(int index, int count) const {
    // In this form, a loop over packs has no branch on the direction.
    const int sign = 1 - 2 * int{from_end_};
    return int{from_end_} * (length_ - count) + sign * index * kWidth;
  }

  template <class Op, class Expr>
  [[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN static CombinedBy<Op> root_out_of_line(Tile tile, Op op,
                                                                                   Expr expr) {
    return tile.root(op, expr);
  }

  // The tree of a wider value takes much code, which chains then share, and much stack on each way.
  template <class Tree, class Op, class Expr>
  [[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN static Tree combined_out_of_line(Tile tile, Op op, Expr expr) {
    return tile.combined<Tree>(op, expr);
  }
  [[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN static void prefixes_out_of_line(auto& tree, auto& link) {
    tree.turn_into_prefixes(link);
  }

  struct SizeBits {
    [[nodiscard]] LF_FN auto exec(auto x) const { return lanefuse::bit_cast<int32_t>(x) & 0x7fffffff; }
  };

  struct NoShare {
    static LF_FN void at(int /*pack*/) {}
  };

  /// A pass that only loads keeps memory busy by itself.
  template <bool kStores, class Expr>
  [[nodiscard]] LF_FN auto share() const {
    if constexpr (kWidth == 1 || (Expr::kReadsMemory && !kStores)) {
      return NoShare{};
    } else if constexpr (kStores) {
      return prefetcher_.rest(packs());
    } else {
      return prefetcher_.quarter(packs());
    }
  }

  template <class Expr>
  [[nodiscard]] LF_FN auto keep(const Expr& expr) const {
    return Kept<typename Expr::Value, Tile>([&](auto& kept) {
      evaluate(expr, [&](const auto& slot, const auto& pack) { kept.packs[slot.index] = pack; });
    });
  }

  template <class Tree, class How, class Expr, class... Rest>
  [[nodiscard]] LF_FN Tree combined(const How& how, const Expr& expr, Rest&... rest) const {
    // Only winners can be an empty row, and their first pack is set even then.
    const int count = std::max(1, packs());
    auto ahead = share<false, Expr>();
    const auto pack_at = [&](int index) LANEFUSE_DETAIL_INLINE {
      ahead.at(index);
      return expr.at(whole(index));
    };
    return {how, count, length_ - (count - 1) * kWidth, pack_at, rest...};
  }

  Simd simd_;
  int length_;
  mutable Prefetcher prefetcher_;
  bool from_end_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
