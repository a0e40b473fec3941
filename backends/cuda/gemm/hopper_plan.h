#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>
#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/backends/cuda/tuning.h>

// The shapes that the Hopper kernel's tiles can have, and the choice among them. None changes a result.

namespace lanefuse::detail::cuda::hopper {

inline constexpr int kMostBatches = 10;

/// An epilogue with Reads needs the registers of two batches.
template <class Epilogue>
inline constexpr int kBatchesWith = Epilogue::kHasReads ? kMostBatches - 2 : kMostBatches;

inline constexpr int kMostStages = 16;
inline constexpr uint32_t kBytesForStages = 210 * 1024;

/// One slab and transposed weights have wgmmas of half as many widths, which saves compiling them.
LF_FN int token_granule(int lines, bool is_transposed) {
  return lines == kWarpgroupLines && !is_transposed ? kBatchTokens : 2 * kBatchTokens;
}

struct Plan {
  int lines;       ///< For each warpgroup: 64 or 128. Transposed weights need 128.
  int warpgroups;  ///< That share a tile. With one, the two take tiles in turns, which hides their epilogues.
  int tokens;      ///< The most in a block: a multiple of token_granule(), and of 32 if they are gathered.
  int across;      ///< The blocks of a cluster that share tokens, which must not be gathered.
  int down;        ///< Those that share weights. A cluster has two blocks at most.
  int token_box;   ///< The lines in one load of tokens.
  bool is_transposed;

  // A stage holds the weights and then the tokens.
  int blocks = across * down;
  uint32_t weight_bytes = warpgroups * lines * kLineBytes;
  uint32_t stage_bytes = weight_bytes + tokens * kLineBytes;
  int stages = std::min<int>(kMostStages, kBytesForStages / stage_bytes);
};

/// The host knows only the groups' mean size.
template <class T>
Plan plan_for_groups(const Factors<T>& factors, int most_tokens, bool is_transposed) {
  const RowGroups& groups = factors.groups;
  constexpr int kBox = 2 * kBatchTokens;
  if (groups.height <= groups.count * kFewTokensInAGroup)
    return {kWarpgroupLines, 1, kBox, 1, 1, kBox, is_transposed};
  // Where groups need two blocks anyway, a pair that shares one operand takes a third less from L2.
  const int blocks = groups.height > groups.count * most_tokens ? 2 : 1;
  if (factors.gather.data == nullptr && factors.depth <= kShortGemmDepth)
    return {kWarpgroupLines, 1, most_tokens, blocks, 1, kBox, is_transposed};
  return {kWarpgroupLines, 2, most_tokens, 1, blocks, kBox, is_transposed};
}

/// The plan that takes the fewest cycles, by a rough count.
template <class Epilogue, class T>
Plan plan_for(const Factors<T>& factors, int multiprocessors) {
  constexpr int kMostTokens = kBatchesWith<Epilogue> * kBatchTokens;
  const bool is_transposed = grain_of_weights(factors) == Grain::kAcross;
  if (!factors.groups.is_dense()) return plan_for_groups(factors, kMostTokens, is_transposed);
  const int height = factors.groups.height;
  const auto steps = static_cast<float>(ceil_div(factors.depth, kLineElements<T>));
  const bool may_share =
      height > kSlabLines && int64_t{factors.lines} * factors.depth >= kWeightsWorthSharing;
  std::array<int, 4> best{};
  float least = kInfinity;
  for (const auto& [lines, warpgroups] :
       {std::pair{kWarpgroupLines, 2}, {kWarpgroupLines, 1}, {kSlabLines, 1}}) {
    if (is_transposed && lines == kSlabLines) continue;
    const int granule = token_granule(lines, is_transposed);
    const int tile_lines = lines * warpgroups;
    for (int most = kMostTokens; most > 0; most -= 2 * kBatchTokens) {
      const int rows = ceil_div(height, most);
      const int tokens = ceil_div(height, rows * granule) * granule;
      const int down = may_share && rows % 2 == 0 ? 2 : 1;
      const int64_t tiles = int64_t{rows} * ceil_div(factors.lines, tile_lines);
      const auto waves = static_cast<float>(ceil_div(tiles, multiprocessors));
      // Shared memory moves a line in each cycle: each is written once, and each wgmma reads both its
      // operands.
      const int stage = tile_lines + tokens + tile_lines / kSlabLines * (kSlabLines + tokens);
      const int loaded = tile_lines / down + tokens;
      const int epilogue = tokens * (kOnlyRounds<Epilogue> ? kCyclesToRoundAToken : kCyclesToFinishAToken);
      const float products = steps * static_cast<float>(std::max(stage, kFewestCyclesInAStage));
      const float cycles = waves * products + (warpgroups == 2 ? waves : 1) * static_cast<float>(epilogue) +
                           static_cast<float>(tiles * loaded) * steps * kCyclesForALineFromL2;
      if (cycles >= least) continue;
      least = cycles;
      best = {lines, warpgroups, tokens, down};
    }
  }
  const auto [lines, warpgroups, tokens, down] = best;
  return {lines, warpgroups, tokens, 1, down, tokens, is_transposed};
}

}  // namespace lanefuse::detail::cuda::hopper
