#pragma once

#include <lanefuse/backends/cuda/reduce/select.h>
#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/backends/cuda/row/lowering.h>
#include <lanefuse/backends/cuda/scan/running_products.h>
#include <lanefuse/backends/cuda/simd/simd.h>
#include <lanefuse/core/execution_model/reduce/ranking.h>
#include <lanefuse/core/execution_model/row/run_window.h>

namespace lanefuse::detail::cuda {

/// What the host has proved about a launch.
enum class Proved : uint8_t {
  kNothing,
  kLowered,     ///< There are fewer than 2^31 rows, and all packs come from lowered operands.
  kWholePacks,  ///< There are that few rows, each a multiple of the pack width long.
  kAllWide,     ///< That, and every access is a wide one. No other path is compiled.
};

/// The bytes that a row value loads for each element, and whether it holds on to a kept one meanwhile.
template <class Expr>
inline constexpr size_t kLoadedBytes = Expr::kReadsMemory ? sizeof(typename Expr::Value) : 0;
template <class Op, class... Exprs>
inline constexpr size_t kLoadedBytes<Applied<Op, Exprs...>> = (kLoadedBytes<Exprs> + ...);

template <class Expr>
inline constexpr bool kUsesKept = requires(Expr expr) { expr.kept; };
template <class Op, class... Exprs>
inline constexpr bool kUsesKept<Applied<Op, Exprs...>> = (kUsesKept<Exprs> || ...);

template <class Op, class Expr>
inline constexpr bool kIsExtremeOfKeptHalves = false;
template <class Op, class Expr>
inline constexpr bool kIsExtremeOfKeptHalves<EitherZero<Op>, Applied<Cast<float>, Expr>> =
    HalfFloat<typename Expr::Value> && requires(Expr expr) { expr.kept; };

/// A window of a row, in the registers of a team.
template <class Primitives, int kPackCount, TeamSize kTeamSize, Proved kProved>
class Tile {
  static constexpr int kLanes = Primitives::kWidth;

 public:
  using Simd = Primitives;
  using Short = Tile<cuda::Simd<1>, 1, TeamSize::kOneWarp, Proved::kWholePacks>;
  template <int kOtherPacks, class OtherSimd = Simd>
  using WithPacks = Tile<OtherSimd, kOtherPacks, kTeamSize, kProved>;
  using RowIndex = std::conditional_t<kProved == Proved::kNothing, int64_t, int32_t>;
  static constexpr int kPacks = kPackCount;
  static constexpr int kElementsPerThread = kLanes * kPacks;
  static constexpr TeamSize kSize = kTeamSize;
  static constexpr bool kAllWide = kProved == Proved::kAllWide;
  static constexpr bool kRealigns = kProved == Proved::kLowered;
  static constexpr int kLoadsAtOnce = kAllWide ? 8 : 2;
  static constexpr bool kPrefetchesRows = true;

  LF_DEVICE explicit Tile(int length, bool from_end = false)
      : length_(length), first_(team_.place(0) * kLanes), left_(length - first_), from_end_(from_end) {
    asm("" : "+r"(first_));  // Or each pack gets an address of its own, and not an offset from the first.
    asm("" : "+r"(left_));   // Or nvcc holds each pack's column in a register, to compare it with the length.
  }

  [[nodiscard]] LF_DEVICE int length() const { return length_; }
  [[nodiscard]] LF_DEVICE bool from_end() const { return from_end_; }
  [[nodiscard]] static LF_DEVICE Short shortened(int length) { return Short(length); }
  [[nodiscard]] static LF_DEVICE Tile cut_to(int length) { return Tile(length); }
  static LF_DEVICE bool is_leader() { return threadIdx.x == 0; }

  template <class Expr, class Sink, class... Targets>
  LF_DEVICE void evaluate(const Expr& expr, const Sink& sink, const Targets&... targets) const {
    if constexpr (kAllWide) {
      evaluate_as<true>(expr, sink);
    } else if constexpr (kRealigns) {
      evaluate_with_ends(expr, sink);
    } else {
      bool wide = true;
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        const auto at = slot<true>(pack);
        wide = wide && (kProved == Proved::kWholePacks || slot<false>(pack).count == at.count) &&
               expr.template is_wide<Simd>(at.x, at.count) &&
               (targets.template is_wide<Simd>(at.x, at.count) && ...);
      }
      if constexpr (kProved == Proved::kNothing) wide = team_.all_in_warp(wide);
      wide ? evaluate_as<true>(expr, sink) : evaluate_as<false>(expr, sink);
    }
  }

  template <class Op, class Expr>
  [[nodiscard]] LF_DEVICE CombinedBy<Op> root(const Op& op, const Expr& expr) {
    return team_.root(op, pack_nodes(op, expr));
  }

  template <int kRun, class Op, class Expr, class T>
  LF_DEVICE void run_nodes(const Op& op, const Expr& expr, Kept<T, Tile>& results) const {
    if constexpr (kRun < kLanes) {
      evaluate(expr, [&](const auto& at, const auto& pack) {
        results.packs[at.index] = Simd::template generate<T>([&](int lane) {
          return op.exec(op.identity(), node_in<kRun>(op, at, pack, lane / kRun * kRun));
        });
      });
    } else {
      auto nodes = pack_nodes(op, expr);
      team_.template join_runs<kRun / kLanes>(op, nodes);
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack)
        results.packs[pack] = Simd::broadcast(op.exec(op.identity(), nodes[pack]));
    }
  }

  template <class T>
  [[nodiscard]] LF_DEVICE const T* staged(const Kept<T, Tile>& kept) const {
    alignas(kChunkBytes) __shared__ T block[kLargestPieceTeam * kElementsPerThread];
    T* const own = block + threadIdx.y * blockDim.x * kElementsPerThread;
    team_.meet();
#pragma unroll
    for (int pack = 0; pack < kPacks; ++pack)
      Simd::store_staged(own + team_.place(pack) * kLanes, kept.packs[pack]);
    team_.meet();
    return own;
  }

  /// The exclusive prefix at the start of each pack of a kept value. What lies past the end reaches none.
  template <class Op, class Expr, class Link>
  [[nodiscard]] LF_DEVICE std::array<CombinedBy<Op>, kPacks> pack_prefixes(const Op& op, const Expr& expr,
                                                                           Link& link) {
    std::array<CombinedBy<Op>, kPacks> nodes;
    evaluate_as<true>(expr, [&](const auto& at, const auto& pack) {
      nodes[at.index] = node_of<kLanes>(op, [&](int lane) { return pack[lane]; });
    });
    team_.prefixes(op, nodes, link);
    return nodes;
  }

  template <class Expr, class Link>
  [[nodiscard]] LF_DEVICE RunningProducts<kLanes, kPacks> running_products(const Expr& expr, bool exclusive,
                                                                           Link& link) {
    RunningProducts<kLanes, kPacks> products{{}, exclusive};
    evaluate_as<true>(expr, [&](const auto& at, const auto& pack) { products.take(at, pack); });
    team_.prefixes(ScaledProduct<float>{}, products.firsts, link);
    return products;
  }

  template <class Expr>
  [[nodiscard]] LF_DEVICE bool may_reach(const Expr& expr, float size) const {
    float largest = 0;
    evaluate(expr, [&](const auto& at, const auto& pack) {
      const float own =
          node_of<kLanes>(EitherZero<Max<float>>{}, [&](int lane) { return ::fabsf(pack[lane]); });
      if (at.count > 0) largest = EitherZero<Max<float>>{}.exec(largest, own);
    });
    return team_.any_beside(!(largest < size));
  }

  template <class Expr, class Filter>
  LF_DEVICE float select(const Expr& expr, int k, [[maybe_unused]] const Filter& filter,
                         Kept<float, Short>& values, Kept<int32_t, Short>& columns) const {
    Candidate candidates[kElementsPerThread];
    evaluate(applied(Rank{}, expr), [&](const auto& at, const auto& ranks) {
      Simd::for_each_lane(ranks, [&](int lane, int32_t rank) {
        const bool exists = at.kWhole ? at.count > 0 : lane < at.count;
        candidates[at.index * kLanes + lane] = {exists ? rank : Rank::kBelowAll,
                                                ~static_cast<uint32_t>(at.x + lane)};
      });
    });
    if constexpr (std::same_as<Filter, RunFilter>) drop_worse_runs(candidates, filter);
    const Candidate winner = select_in_warp(candidates, k);
    values.packs[0] = {Rank::value_of(winner.rank)};
    columns.packs[0] = {static_cast<int32_t>(~winner.inverted_column)};
    return Warp{}.from_lane(values.packs[0][0], 0);
  }

  /// Starts this thread's packs of the lowered inputs on their way to L2. That is safe before earlier kernels
  /// have finished, since their writes go through L2 too.
  template <class... Operands>
  LF_DEVICE void prefetch(Position start, const Operands&... operands) const {
    (prefetch_if_input(start, operands), ...);
  }

  template <bool kWhole>
  [[nodiscard]] LF_DEVICE Slot<Simd, kWhole> slot(int pack) const {
    const int offset = (team_.place(pack) - team_.place(0)) * kLanes;
    const int ahead = first_ + offset;
    const int width = kWhole ? kLanes : ::min(kLanes, length_ - ahead);
    const int x = from_end_ ? length_ - ahead - width : ahead;
    // A sampler reads even for a pack that doesn't exist.
    return {{}, pack, kAllWide || !from_end_ ? x : ::max(0, x), offset >= left_ ? 0 : width};
  }

 private:
  template <class Operand>
  LF_DEVICE void prefetch_if_input(Position start, const Operand& operand) const {
    if constexpr (kIsPitched<Unmarked<Operand>> && kIsReadAlongRows<Operand>) {
      if (!is_present(operand)) return;
      const auto& input = unmarked(operand);
      // If every row asked for a weight, they would all queue at its few cache lines.
      const bool is_new = input.row_bytes != 0 || static_cast<int32_t>(start.y) == 0;
      const auto* const first = input.address(start);
#pragma unroll
      for (int pack = 0; pack < kPacks; ++pack) {
        const auto at = slot<true>(pack);
        prefetch_to_l2(first + at.x, is_new & (at.count > 0));
      }
    }
  }

  template <int kCount, class Op>
  static LF_DEVICE CombinedBy<Op> node_in(const Op& op, const auto& at, const auto& pack, int first) {
    return node_of<kCount>(op, [&](int lane) {
      return at.kWhole || first + lane < at.count ? pack[first + lane] : op.identity();
    });
  }

  template <class Op, class Expr>
  LF_DEVICE std::array<CombinedBy<Op>, kPacks> pack_nodes(const Op& op, const Expr& expr) const {
    std::array<CombinedBy<Op>, kPacks> nodes;
    evaluate(expr, [&](const auto& at, const auto& pack) {
      auto own = node_of<kLanes>(op, [&](int lane) { return pack[lane]; });
      if constexpr (kLanes > 1) {
        if constexpr (kIsExtremeOfKeptHalves<Op, Expr>) own = extreme_of(op, item<0>(expr.exprs).at(at));
        if (!at.kWhole && static_cast<unsigned>(at.count - 1) < kLanes - 1) {
          asm volatile("");  // A branch that one thread takes costs less than masks for all.
          own = node_in<kLanes>(op, at, pack, 0);
        }
      }
      nodes[at.index] = at.count > 0 ? own : op.identity();
    });
    return nodes;
  }

  static constexpr size_t kRoom = kElementsPerThread <= 16 ? 128 : 64;

  /// How many packs to have in flight. Beside a kept value, the registers hold kRoom bytes of loads.
  template <class Expr>
  static constexpr int kBatch =
      !Expr::kReadsMemory ? 1
      : !kUsesKept<Expr>  ? kPacks
                          : static_cast<int>(std::bit_floor(std::clamp<size_t>(
                               kRoom / std::max<size_t>(1, kLanes* kLoadedBytes<Expr>), 1, kPacks)));

  /// Teams of any size get the widths that leave whole packs empty. A branch would hold up the first loads.
  template <class Expr>
  static constexpr bool kSkipsEmptyPacks =
      kTeamSize == TeamSize::kAny && kProved != Proved::kNothing && (kUsesKept<Expr> || !Expr::kReadsMemory);

  /// A batch's loads come before its stores: the compiler may not reorder them, as an output can be an input.
  template <bool kWhole, class Expr, class Sink>
  LF_DEVICE void evaluate_as(const Expr& expr, const Sink& sink) const {
#pragma unroll
    for (int first = 0; first < kPacks; first += kBatch<Expr>) {
      if (kSkipsEmptyPacks<Expr> && first > 0 && slot<kWhole>(first).count == 0) {
#pragma unroll
        for (int i = 0; i < kBatch<Expr>; ++i)
          sink(Slot<Simd, kWhole>{{}, first + i, 0, 0}, Simd::broadcast(typename Expr::Value{}));
        continue;
      }
      typename Simd::template Pack<typename Expr::Value> packs[kBatch<Expr>];
#pragma unroll
      for (int i = 0; i < kBatch<Expr>; ++i) packs[i] = expr.at(slot<kWhole>(first + i));
#pragma unroll
      for (int i = 0; i < kBatch<Expr>; ++i) sink(slot<kWhole>(first + i), packs[i]);
    }
  }

  /// Loads of whole packs go first, in flight together. They would read past the window's end from its last
  /// two packs, so those are then taken element by element.
  template <class Expr, class Sink>
  LF_DEVICE void evaluate_with_ends(const Expr& expr, const Sink& sink) const {
#pragma unroll
    for (int first = 0; first < kPacks; first += kBatch<Expr>) {
      typename Simd::template Pack<typename Expr::Value> packs[kBatch<Expr>];
      const auto is_inner = [&](int i) { return slot<true>(first + i).x + 2 * kLanes <= length_; };
#pragma unroll
      for (int i = 0; i < kBatch<Expr>; ++i) {
        if constexpr (Expr::kReadsMemory) {
          packs[i] =
              expr.at(Slot<Simd, true>{{}, first + i, slot<true>(first + i).x, is_inner(i) ? kLanes : 0});
        } else {
          packs[i] = expr.at(slot<false>(first + i));
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch<Expr>; ++i) {
        const auto at = slot<false>(first + i);
        if (Expr::kReadsMemory && !is_inner(i) && at.count > 0) [[unlikely]]
          packs[i] = expr.at(at);
        sink(at, packs[i]);
      }
    }
  }

  Team<kPacks, kTeamSize> team_;
  int length_;
  int first_;  // This thread's first column,
  int left_;   // and how many there are from it on.
  bool from_end_;
};

}  // namespace lanefuse::detail::cuda
