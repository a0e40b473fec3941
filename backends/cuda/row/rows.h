#pragma once

#include <lanefuse/backends/cuda/row/job.h>
#include <lanefuse/backends/cuda/row/long_rows.h>
#include <lanefuse/backends/cuda/row/loop_tile.h>

namespace lanefuse::detail::cuda {

/// The elements of a thread in the largest team that a piece may have.
inline constexpr int kFewestInAPiece = kPieceLength / kLargestPieceTeam;

template <RowKind kKind>
inline constexpr bool kIsInPieces = kKind == RowKind::kShort || kKind == RowKind::kPieces;

template <RowKind kKind>
inline constexpr int kLargestTeam = kKind == RowKind::kReducing ? kMaxTeam
                                    : kIsInPieces<kKind>        ? kLargestPieceTeam
                                                                : kSmallTeamsBlock;

inline constexpr int kRegistersOfAnSm = 65536;

/// A reducing team is at most kLargestLoneTeam, but its bounds say so only where that gains registers.
template <class Job>
inline constexpr int kBoundOnTeam = Job::kRegisters > 64
                                        ? std::min(kLargestTeam<Job::kKind>, kLargestLoneTeam)
                                        : kLargestTeam<Job::kKind>;

/// Each team runs the program on one window.
template <class Job>
__global__ void __launch_bounds__(kBoundOnTeam<Job>, kRegistersOfAnSm / Job::kRegisters / kBoundOnTeam<Job>)
    window_kernel(const __grid_constant__ Job job) {
  if constexpr (Job::kKind == RowKind::kColumnwise) {
    const WindowIndex at = job.grid.window_of_team(blockIdx.x);
    if constexpr (Job::kUnpacks) job.ahead.fetch();
    if (at.row < job.grid.rows) job.wait_and_run(at, Unlinked{});
  } else if constexpr (Job::kKind == RowKind::kPieces) {
    const WindowIndex at = job.grid.window_of_team(blockIdx.x);
    if (at.row < job.grid.rows) job.wait_and_run(at, LookingAhead(job.ahead, Unlinked{}));
  } else if constexpr (Job::kKind == RowKind::kShort) {  // It may never reduce, so it looks ahead at once.
    __builtin_assume(job.grid.windows == 1);
    const int64_t row = Grid::row_of_team(blockIdx.x);
    job.ahead.fetch();
    if (row < job.grid.rows) job.wait_and_run({row, 0}, Unlinked{});
  } else {
    // Knowing that a row is one window saves each thread the arithmetic for others.
    __builtin_assume(job.grid.windows == 1);
    const int64_t row = Grid::row_of_team(blockIdx.x);
    if (row < job.grid.rows) job.wait_and_run({row, 0}, LookingAhead(job.ahead, Unlinked{}));
  }
}

template <class Job>
void launch_windows(CudaStream stream, const Job& job) {
  launch<window_kernel<Job>>(stream, job.grid.blocks_for_all_windows(), job.block(), job);
}

template <TF kFusion, class Tile, class Program, class... Operands>
void launch_windows(CudaStream stream, const Extent& extent, const Program& program,
                    const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  const Grid grid = grid_for<Tile>(
      extent, kIsInPieces<kKind> ? kPieceLength / Tile::kElementsPerThread : kLargestTeam<kKind>);
  auto job = make_job<kFusion, Tile>(grid, program, operands...);
  if (kKind == RowKind::kReducing || kIsInPieces<kKind>) job.look_ahead();
  if (kKind == RowKind::kColumnwise && job.kUnpacks) job.look_ahead(kPrefetchDistanceOfCodes);
  launch_windows(stream, job);
}

/// The most elements that a thread takes of a reducing program's row.
template <class Program>
inline constexpr int kMostElementsFor = kMaxElementsPerThread / (KeepsMany<Program> ? 2 : 1);

/// Whole warps take a long row's pieces, with twice the elements if they are narrow: a program that only
/// reads has few instructions to spare for its reductions.
template <class... Operands>
inline constexpr int kElementsOfLongPieces =
    kMaxElementsPerThread * (kTrafficOf<Operands...>.widest <= 2 ? 2 : 1);

/// Returns false if it has no kernel for the rows.
template <class Packing, Proved kProved, class Program, class... Lowered>
bool run_wide_reducing_rows(CudaStream stream, const Extent& extent, const Program& program,
                            const Lowered&... operands) {
  constexpr int kMaxPacks = ceil_div(kMostElementsFor<Program>, Packing::kWidth);
  using Usual = Tile<Packing, std::min(kPacksInFlight, kMaxPacks), TeamSize::kWholeWarps, kProved>;
  const auto launch_with = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
    launch_windows<TF::ENABLED, Tile>(stream, extent, program, operands...);
  };
  const bool is_long = extent.width > kLargestLoneTeam * Usual::kElementsPerThread;
  if constexpr (KeepsMany<Program>) {
    if constexpr (!WantsFewKernels<Program>) {
      if (is_long) return launch_clusters<Usual>(stream, extent, program, operands...);
      if (extent.width < kWarpSize * Usual::kElementsPerThread) {
        launch_with(std::type_identity<SmallTeamTile<Packing, kProved, kMaxPacks>>{});
        return true;
      }
    }
    if (!is_long) launch_with(std::type_identity<Usual>{});
    return !is_long;
  } else if constexpr (WantsFewKernels<Program>) {
    return launch_clusters<typename Usual::template WithPacks<kMaxPacks>>(stream, extent, program,
                                                                          operands...);
  } else {
    is_long ? run_long_rows<Usual>(stream, extent, program, operands...)
            : with_best_packs<Packing, kProved, TeamSize::kWholeWarps, 2, Usual::kPacks,
                              SmallTeamTile<Packing, kProved, kMaxPacks>>(demand_of(extent, operands...),
                                                                          launch_with);
    return true;
  }
}

template <class Packing, class General, class Program, class... Lowered>
bool run_misaligned_rows(CudaStream stream, const Extent& extent, const Program& program,
                         const Lowered&... operands) {
  if ((WantsFewKernels<Program> || extent.width > kLongestUnalignedRow) &&
      launch_clusters<RealignedTile<Packing, kMostElementsFor<Program>>>(stream, extent, program,
                                                                         operands...))
    return true;
  if constexpr (!WantsFewKernels<Program>)
    return launch_clusters<General>(stream, extent, program, operands...);
  return false;
}

template <class Packing, Proved kProved, class Program, class... Lowered>
bool run_wide_rows(CudaStream stream, const Extent& extent, const Program& program,
                   const Lowered&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  constexpr int kWidth = Packing::kWidth;
  constexpr int kMaxPacks = kMaxElementsPerThread / kWidth;
  const auto launch_with = [&]<class Tile>(std::type_identity<Tile> /*tile*/) {
    launch_windows<TF::ENABLED, Tile>(stream, extent, program, operands...);
    return true;
  };
  if constexpr (kKind == RowKind::kReducing) {
    return run_wide_reducing_rows<Packing, kProved>(stream, extent, program, operands...);
  } else if constexpr (kKind == RowKind::kSelecting) {
    with_best_packs<Packing, kProved, TeamSize::kOneWarp, 1, kMaxPacks>(demand_of(extent, operands...),
                                                                        launch_with);
    return true;
  } else if constexpr (kKind == RowKind::kShort) {
    return launch_with(
        std::type_identity<Tile<Packing, ceil_div(kFewestInAPiece, kWidth), TeamSize::kAny, kProved>>{});
  } else if constexpr (kKind == RowKind::kPieces) {
    if constexpr (!WantsFewKernels<Program>) {
      using Long =
          Tile<Compact<Packing>, kElementsOfLongPieces<Lowered...> / kWidth, TeamSize::kWholeWarps, kProved>;
      if (extent.width >= kPieceLength) return launch_with(std::type_identity<Long>{});
    }
    return launch_with(std::type_identity<SmallTeamTile<Packing, kProved, kMaxPacks>>{});
  } else {
    // One pack keeps enough in flight if it is large, or if there is one for each of a table's many rows.
    constexpr bool kLarge = kWidth * kTrafficOf<Lowered...>.widest > 2 * kChunkBytes;
    if constexpr (!kLarge && !(kIsTable<Lowered> || ...)) {
      constexpr int kPacks = (Unpacks<Lowered> || ...) ? kPacksInFlight : 2;
      if (extent.width > kWarpSize * kWidth)
        return launch_with(std::type_identity<Tile<Packing, kPacks, TeamSize::kWholeWarps, kProved>>{});
    }
    return launch_with(std::type_identity<Tile<Packing, 1, TeamSize::kAny, kProved>>{});
  }
}

template <TF kFusion, class Program, class... Operands>
void run_rows(CudaStream stream, const Extent& extent, const Program& program, const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  constexpr bool kLowersFully = kFusion == TF::ENABLED && (LowersFully<Operands> && ...);
  using Packing = PackingOf<Operands...>;
  // With wrappers, a columnwise program gains too little from the wide kernels to pay for compiling them.
  if constexpr (kLowersFully || (kFusion == TF::ENABLED && kKind != RowKind::kColumnwise)) {
    if (can_lower_all<Packing>(extent, operands...) &&
        run_wide_rows<Packing, kProvedByLowering<Operands...>>(stream, extent, program, lowered(operands)...))
      return;
  }
  if constexpr (kKind == RowKind::kReducing) {
    if constexpr (kLowersFully) {
      if (can_realign_all<Packing>(extent, operands...) &&
          run_misaligned_rows<Packing, GeneralTileFor<kFusion, Operands...>>(stream, extent, program,
                                                                             lowered(operands)...))
        return;
    }
    launch_replay<kFusion, GeneralTileFor<kFusion, Operands...>>(stream, extent, program, operands...);
  } else if constexpr (kKind == RowKind::kSelecting) {
    using WarpTile = GeneralTile<Packing, TeamSize::kOneWarp, kMaxSelectionLength / kWarpSize>;
    launch_windows<kFusion, WarpTile>(stream, extent, program, operands...);
  } else if constexpr (kIsInPieces<kKind>) {
    if constexpr (kLowersFully && kKind == RowKind::kPieces && !WantsFewKernels<Program>) {
      using Long = RealignedTile<Packing, kMaxElementsPerThread>;
      if (extent.width >= kPieceLength && can_realign_all<Packing>(extent, operands...))
        return launch_windows<kFusion, Long>(stream, extent, program, lowered(operands)...);
    }
    using PieceTile = GeneralTile<Unaligned<Packing>, TeamSize::kAny, kFewestInAPiece>;
    launch_windows<kFusion, PieceTile>(stream, extent, program, operands...);
  } else {
    using Tile = std::conditional_t<kTrafficOf<Operands...>.gathers, LoopTile<Packing>, GeneralTile<Packing>>;
    launch_windows<kFusion, Tile>(stream, extent, program, operands...);
  }
}

}  // namespace lanefuse::detail::cuda
