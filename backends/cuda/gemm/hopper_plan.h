#pragma once

#include <lanefuse/backends/cuda/gemm/fragments.h>
#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/backends/cuda/tuning.h>
#include <lanefuse/core/execution_model/gemm/codes.h>

// The shapes that the Hopper kernel's tiles can have, and the choice among them. None changes a result.

namespace lanefuse::detail::cuda::hopper {

inline constexpr int kMostBatches = 10;

/// An epilogue with Reads needs the registers of two batches.
template <class Epilogue>
inline constexpr int kBatchesWith = Epilogue::kHasReads ? kMostBatches - 2 : kMostBatches;

/// So does decoding.
inline constexpr int kCodedBatches = kMostBatches - 2;

/// The columns in a stage of codes.
inline constexpr int kCodedDepth = kFp8Block;

/// Rows of e4m3 have their scales in each stage, once for each slab.
inline constexpr int kRowScaleBytes = kCodedBatches * kBatchTokens * sizeof(float);

/// Codes have wgmmas of four widths for one slab, and of four for two.
LF_FN constexpr int coded_width(int slabs, int index) {
  return slabs == 1 ? kBatchTokens << index : 2 * kBatchTokens * (index + 1);
}

/// The narrowest of those that holds the tokens.
LF_FN int coded_index(int slabs, int tokens) {
  int index = 0;
  for (int i = 0; i < 3; ++i) index += coded_width(slabs, i) < tokens ? 1 : 0;
  return index;
}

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
  int line_bytes = kLineBytes;  ///< Of weights, in a stage.
  int token_parts = 1;          ///< The times that a stage has 128 bytes of each token.
  int spare_bytes = 0;

  // A stage holds the weights, the tokens' parts, and what is spare.
  int blocks = across * down;
  uint32_t weight_bytes = warpgroups * lines * line_bytes;
  uint32_t stage_bytes = weight_bytes + token_parts * tokens * kLineBytes + spare_bytes;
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

/// `tokens` is one of the coded widths.
template <class T, class AnyFormat>
Plan coded_plan(const CodedFactors<T, AnyFormat>& factors, int lines, int warpgroups, int tokens,
                int across = 1, int down = 1) {
  constexpr bool kHasRowScales = std::same_as<T, e4m3>;
  const int box = factors.groups.is_dense() ? tokens / across : std::min(tokens, 2 * kBatchTokens);
  return {lines,
          warpgroups,
          tokens,
          across,
          down,
          box,
          false,
          kCodedDepth * factors.coded.code_bits / 8,
          kCodedDepth / kLineElements<T>,
          kHasRowScales ? 4 * kRowScaleBytes : 0};
}

/// The same for codes, whose stages wait for the tensor cores or for the decoding.
template <class Epilogue, class T, class AnyFormat>
Plan plan_for_codes(const CodedFactors<T, AnyFormat>& factors, int multiprocessors) {
  constexpr int kMostTokens = kCodedBatches * kBatchTokens;
  const RowGroups& groups = factors.groups;
  const int busy = std::min(groups.count, groups.height);
  const int mean = ceil_div(groups.height, busy);
  const int rows = ceil_div(mean, kMostTokens);
  const int usual = ceil_div(mean, rows);
  // A group may well be twice the mean.
  const int most = groups.is_dense() ? usual : std::min(2 * mean, kMostTokens);
  const auto steps = static_cast<float>(ceil_div(factors.depth, kCodedDepth));
  const auto cycles = [&](std::pair<int, int> shape) {
    const auto [slabs, warpgroups] = shape;
    const int64_t tiles = int64_t{busy} * rows * ceil_div(factors.lines, slabs * warpgroups * kSlabLines);
    const int tokens = coded_width(slabs, coded_index(slabs, usual));
    const int products = slabs * warpgroups * tokens * 2 * int{sizeof(T)};
    const int decoding = slabs * (warpgroups == 2 ? kCyclesToDecodeTwoSlabs : kCyclesToDecodeOneSlab);
    const int epilogue = tokens * (kOnlyRounds<Epilogue> ? kCyclesToRoundAToken : kCyclesToFinishAToken);
    const int stage = std::max(products, decoding) + std::min(products, decoding) / 4;
    return static_cast<float>(ceil_div(tiles, multiprocessors)) *
           (steps * static_cast<float>(stage) + static_cast<float>(epilogue));
  };
  const auto [slabs, warpgroups] = std::ranges::min({std::pair{2, 2}, {1, 2}, {1, 1}}, {}, cycles);
  return coded_plan(factors, slabs * kSlabLines, warpgroups, coded_width(slabs, coded_index(slabs, most)));
}

}  // namespace lanefuse::detail::cuda::hopper
