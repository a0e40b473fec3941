#pragma once

#include <cstdint>

// The GPU's tunings, for an H100. None changes any result. `./dev tune` times the tiles, teams and
// prefetch distances that they choose between.

namespace lanefuse::detail::cuda {

inline constexpr int kMultiprocessors = 132;

/// About as many blocks as run at once. Later ones have no earlier kernel to wait for.
inline constexpr unsigned kFirstWave = 8 * kMultiprocessors;

/// The bytes of input between a block's and those that it prefetches. Much more is evicted before it is used.
inline constexpr int64_t kPrefetchDistance = 6 << 20;
/// Unpacked codes are a small part of what their kernel moves.
inline constexpr int64_t kPrefetchDistanceOfCodes = 1 << 20;
inline constexpr int kMostPrefetchedInputs = 4;

/// A call is light if at most this many operands have rows of their own. With more, memory hides its
/// instructions.
inline constexpr int kLightOperands = 2;

/// What a thread spends on addresses and shuffles, in elements' worth of work. It is more if its team may be
/// part of a warp.
inline constexpr int kCostOfWholeWarps = 24;
inline constexpr int kCostOfAnyTeam = 34;

/// More packs than this load in turns, so a thread gets them only for a long row.
inline constexpr int kPacksInFlight = 4;

/// Teams up to this size share an SM, so that one loads while another reduces.
inline constexpr int kSmallTeam = 256;

/// A row that needs a larger team is spread over a cluster, in teams of at least the second size.
inline constexpr int kLargestLoneTeam = 512;
inline constexpr int kSmallestClusterTeam = 128;

/// Misaligned rows up to this length load element by element, as they are mostly ends.
inline constexpr int kLongestUnalignedRow = 2048;

/// A program that spills more than this from an oversized tile gets a smaller one.
inline constexpr int kMostSpilledBytes = 96;

/// A GEMM's tiles are numbered down this many blocks of tokens before they move across.
inline constexpr uint32_t kTilesInBand = 8;

inline constexpr int kMostStreamingBlocks = 32 * kMultiprocessors;

/// A streaming GEMM fetches so many bytes of weights before it waits, and lets the next kernel start when so
/// many are left.
inline constexpr int64_t kHeadStartBytes = 4 << 20;
inline constexpr int64_t kBytesBesideNextKernel = 8 << 20;

/// Codes and scales are prefetched this many stages ahead of the one that is decoded.
inline constexpr int kStagesOfCodesAhead = 4;

/// With no more lines of codes than this, warps of 16 lines would leave schedulers idle.
inline constexpr int kLinesToFillWarps = 32 * kMultiprocessors;

/// Without wgmma, the streaming kernel also takes more tokens if they make no more tiles than this.
inline constexpr int kFewStreamingTiles = 6 * kMultiprocessors;

/// With fewer lines of weights, the Hopper kernel has too few tiles to keep memory busy.
inline constexpr int kLinesToFillHopper = 2048;

/// Weights of this many elements leave L2 before a second block asks for them, so a cluster shares them.
inline constexpr int64_t kWeightsWorthSharing = 1 << 24;

/// Up to this depth, a grouped GEMM gains more by hiding its epilogue than by larger tiles.
inline constexpr int kShortGemmDepth = 1024;
inline constexpr int kFewTokensInAGroup = 2;

/// Attention joins this many partials in one unrolled run, from as much shared memory as needs no asking for.
inline constexpr int kJoinedInARun = 8;
inline constexpr int kMostStagedFloats = 11'000;

/// What the Hopper kernel's planner counts, fitted to timings of all its plans.
inline constexpr int kFewestCyclesInAStage = 300;
inline constexpr int kCyclesToRoundAToken = 25;
inline constexpr int kCyclesToFinishAToken = 70;
inline constexpr float kCyclesForALineFromL2 = 0.004F;

/// For a stage of codes: one warpgroup's slab alone, and one of each side by side.
inline constexpr int kCyclesToDecodeOneSlab = 780;
inline constexpr int kCyclesToDecodeTwoSlabs = 1020;

}  // namespace lanefuse::detail::cuda
