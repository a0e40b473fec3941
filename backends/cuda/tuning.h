#pragma once

#include <cstdint>

// The GPU's tunings, for an H100. None changes any result. `./dev tune` times the tiles and the prefetch
// distances that they choose between.

namespace lanefuse::detail::cuda {

inline constexpr int kMultiprocessors = 132;

/// About as many blocks as run at once. Later ones have no earlier kernel to wait for.
inline constexpr unsigned kFirstWave = 8 * kMultiprocessors;

/// The bytes of input between a block's and those that it prefetches. Much more is evicted before it is used.
inline constexpr int64_t kPrefetchDistance = 6 << 20;

/// An op with more inputs than this, or whose threads each load more bytes, keeps memory busy by itself.
inline constexpr int kMostPrefetchedInputs = 4;
inline constexpr int kMostLoadedBytesToPrefetch = 256;

/// What a thread spends on addresses and shuffles, in elements' worth of work. It is more if its team may be
/// part of a warp. Memory hides it if more than kLightOperands have rows of their own.
inline constexpr int kCostOfWholeWarps = 16;
inline constexpr int kCostOfAnyTeam = 34;
inline constexpr int kLightOperands = 2;

/// More packs than this load in turns, so a thread gets them only if a row would not fit otherwise.
inline constexpr int kPacksInFlight = 4;

/// Teams up to this size share an SM, so that one loads while another reduces.
inline constexpr int kSmallTeam = 256;

}  // namespace lanefuse::detail::cuda
