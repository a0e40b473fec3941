#pragma once

#include <numeric>

#include <lanefuse/backends/cuda/row/grid.h>
#include <lanefuse/backends/cuda/row/lowering.h>
#include <lanefuse/backends/cuda/row/tile.h>
#include <lanefuse/backends/cuda/tuning.h>
#include <lanefuse/core/execution_model/launch/operand_checks.h>

// Chooses a kernel variant. None of it changes any result.

namespace lanefuse::detail::cuda {

inline constexpr int kMaxElementsPerThread = 32;  // More would spill at kMaxTeam threads.

/// The fewest elements that make whole 128-bit accesses in every operand.
template <class... Operands>
inline constexpr int kNarrowestPackWidth =
    static_cast<int>(kChunkBytes / std::gcd(kChunkBytes, kTrafficOf<Operands...>.common_size));

template <class... Operands>
using PackingOf = Simd<std::max(4, kNarrowestPackWidth<Operands...>), kTrafficOf<Operands...>.widest_written>;

inline constexpr int kGeneralElements = 8;

/// Handles any strides, alignment and length.
template <class Packing, TeamSize kSize = TeamSize::kAny, int kElements = kGeneralElements>
using GeneralTile = Tile<Packing, std::max(1, kElements / Packing::kWidth), kSize, Proved::kNothing>;

/// Plain views come here mostly for their alignment, so for them the tile mends that, and is larger.
template <TF kFusion, class... Operands>
using GeneralTileFor =
    std::conditional_t<kFusion == TF::ENABLED && (LowersFully<Operands> && ...),
                       GeneralTile<Unaligned<PackingOf<Operands...>>, TeamSize::kAny, 2 * kGeneralElements>,
                       GeneralTile<PackingOf<Operands...>>>;

/// For lowered operands of any alignment and length.
template <class Packing, int kElements>
using RealignedTile =
    Tile<Realigned<Packing>, ceil_div(kElements, Packing::kWidth), TeamSize::kWholeWarps, Proved::kLowered>;

template <class... Operands>
inline constexpr Proved kProvedByLowering =
    (AlwaysWide<Operands> && ...) ? Proved::kAllWide : Proved::kWholePacks;

/// For rows too short to keep a warp busy.
template <class Packing, Proved kProved, int kMaxPacks>
using SmallTeamTile = Tile<Packing, std::min(kPacksInFlight, kMaxPacks), TeamSize::kAny, kProved>;

/// What the choice of a tile rests on.
struct Demand {
  int64_t width;
  int64_t rows;
  bool is_light;  ///< It moves so little for each element that its instructions count.
};

template <class... Lowered>
Demand demand_of(const Extent& extent, const Lowered&... operands) {
  return {extent.width, extent.rows(), (int{has_rows_of_its_own(operands)} + ...) <= kLightOperands};
}

/// Orders the tiles, best first: by windows, then packs, then the size of a team, then the time that an SM
/// takes.
template <class Tile>
auto cost_of(const Demand& demand) {
  const int team = team_for<Tile>(demand.width, Tile::kSize == TeamSize::kOneWarp ? kWarpSize : kMaxTeam);
  const int overhead = !demand.is_light                ? 0
                       : Tile::kSize == TeamSize::kAny ? kCostOfAnyTeam
                                                       : kCostOfWholeWarps;
  const int64_t threads = std::max<int64_t>(ceil_div(demand.rows, kMultiprocessors) * team, kMaxTeam);
  return std::tuple(ceil_div(demand.width, team * Tile::kElementsPerThread), Tile::kPacks > kPacksInFlight,
                    std::max(team, demand.is_light ? kSmallTeam : kLargestLoneTeam),
                    threads * (Tile::kElementsPerThread + overhead));
}

/// Calls `launch(std::type_identity<Tile>)` for the best of some tiles.
template <class... Tiles, class Launch>
void with_best_tile(const Demand& demand, const Launch& launch) {
  const std::array costs{cost_of<Tiles>(demand)...};
  auto best = std::ranges::min_element(costs) - costs.begin();
  ((best-- == 0 ? void(launch(std::type_identity<Tiles>{})) : void()), ...);
}

/// The same among tiles of kFewest packs a thread, twice as many, and so on up to kMost; and any `Others`.
template <class Packing, Proved kProved, TeamSize kSize, int kFewest, int kMost, class... Others,
          class Launch>
void with_best_packs(const Demand& demand, const Launch& launch) {
  using Largest = Tile<Packing, kMost, kSize, kProved>;
  if constexpr (kFewest < kMost) {
    with_best_packs<Packing, kProved, kSize, kFewest, kMost / 2, Largest, Others...>(demand, launch);
  } else {
    with_best_tile<Largest, Others...>(demand, launch);
  }
}

/// Whether rows are whole packs, and every plain view is aligned.
template <class Packing, class... Operands>
bool can_lower_all(const Extent& extent, const Operands&... operands) {
  return extent.width % Packing::kWidth == 0 && std::in_range<int32_t>(extent.rows()) &&
         (can_lower<Packing>(operands) && ...);
}

template <class Packing, class... Operands>
bool can_realign_all(const Extent& extent, const Operands&... operands) {
  return std::in_range<int32_t>(extent.rows()) && (can_lower<Unaligned<Packing>>(operands) && ...);
}

}  // namespace lanefuse::detail::cuda
