#pragma once

#include <cstdint>

// The CPU's tunings. None changes any result. To see where the first two take effect on a machine:
//   python bench/python/race.py cpu --sets rows --peers --threads 1 16

namespace lanefuse::detail::cpu {

/// Below this much traffic, one thread is done before the others are awake.
inline constexpr int64_t kMinThreadedBytes = int64_t{192} * 1024;

/// Past this much, the output would leave the caches before anyone reads it.
inline constexpr int64_t kMinStreamedBytes = int64_t{16} << 20;

/// Packs that are computed before any is stored. Their chains of instructions overlap, and a streamed line of
/// halves is filled at once: one that is flushed half full is written twice.
inline constexpr int kPacksAtOnce = 4;

inline constexpr int kReducingWindow = 32768;    // A kept float takes 128 KiB of the arena.
inline constexpr int kColumnwiseWindow = 2048;   // What it keeps stays in L1.
inline constexpr int kScanWindow = 2048;         // So does its tree.
inline constexpr int64_t kWindowsPerChunk = 32;  // A long scan's chunk stays in L2 between its two passes.

/// A GEMM reads this much of each line of weights at a time.
inline constexpr int kLongestRunBytes = 8192;

/// With few tokens it takes this many weights instead, since whole lines come a quarter sooner than halves.
inline constexpr int kLongestStreamedRun = 16384;

/// It then prefetches at least this far ahead in each run of weights.
inline constexpr int kPrefetchedBytes = 4096;

/// What copying its tokens adds to a GEMM's tile, in columns' worth of products.
inline constexpr int kCostOfATile = 24;

/// The rows that share a pass over the keys in attention. It is a multiple of each Unit's pass.
inline constexpr int kMostAttentionRows = 96;

/// In a short call to attention, a product takes as long as moving this many bytes.
inline constexpr int kBytesForAProduct = 2;

/// With this many heads of keys for each thread, their loads even out, and no sequence is split.
inline constexpr int kHeadsForAThread = 8;

}  // namespace lanefuse::detail::cpu
