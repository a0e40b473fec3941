#pragma once

#include <lanefuse/backends/cuda/gemm/hopper_products.h>
#include <lanefuse/backends/cuda/gemm/own_codes.h>

// A warpgroup's products with quantised weights. TMA brings the codes as they lie, and each thread decodes
// its own part of wgmma's first operand, into registers.

namespace lanefuse::detail::cuda::hopper {

template <int kSlabs, class Decoding>
LF_DEVICE OwnScales<Decoding, 2 * kSlabs, kCodedDepth> scales_of(const Decoding& decoder, const auto& factors,
                                                                 const GemmTile& tile) {
  return {decoder, factors, tile.group,
          [&](int i) { return factors.line(tile.column, kSlabs * kSlabLines, fragment_line(i)); }};
}

template <class T, int kTokens, int kSteps>
LF_DEVICE void start_decoded(float* sums, uint32_t* weights, uint64_t tokens, bool is_first) {
  using Mma =
      decltype(cute::SM90::GMMA::rs_op_selector<CutlassType<T>, CutlassType<T>, float,
                                                cute::Shape<cute::_64, cute::Int<kTokens>, cute::_16>>());
  fence_registers<4 * kSteps>(weights);
  cute::warpgroup_arrive();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const uint32_t* const own = weights + 4 * step;
    with_indices<kTokens / 2>([&](auto... i) {
      Mma::fma(own[0], own[1], own[2], own[3], tokens + 2 * step, sums[i]...,
               static_cast<cute::SM90::GMMA::ScaleOut>(!is_first || step > 0));
    });
  }
  cute::warpgroup_commit_batch();
}

/// Two sets of registers take turns, so that one is decoded while the other's products run.
template <int kSlabs, int kTokens, HalfFloat T, class AnyFormat, class Decoding>
LF_DEVICE void multiply_codes(const Stages& stages, const CodedFactors<T, AnyFormat>& factors,
                              const Decoding& decoder, const auto& line_factors, const Work& work,
                              auto& sums) {
  constexpr uint32_t kBytes = kCodedDepth * Decoding::kCodeBits / 8;
  const Plan& plan = stages.plan();
  auto scales = scales_of<kSlabs>(decoder, factors, work.tile);
  const uint32_t line = (stages.lines_before() + fragment_line(0)) * kBytes;
  const Shared codes = stages.first() + (line ^ (line >> 3 & (kBytes - kChunkBytes)));  // As TMA swizzles.
  const uint32_t tokens = chunk_number(stages.first() + plan.weight_bytes);
  constexpr int kSteps = 4;
  constexpr int kRounds = kSlabs * kCodedDepth / (16 * kSteps);  // In a stage.
  uint32_t weights[2][4 * kSteps];
  Turn turn = work.first;
  int k = 0;
  const auto column_of = [](int round) { return round / kSlabs * 16 * kSteps; };
  const auto decode_for = [&](int round) {
    // After the stage's fence, which would wait for the next scales.
    if (round == 0) scales.advance(line_factors);
    const int slab = round % kSlabs;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      decode_line<kSteps>(weights[round % 2] + half, decoder, scales, 2 * slab + half,
                          codes + turn.stage * plan.stage_bytes, (slab * kSlabLines + 8 * half) * kBytes,
                          column_of(round));
    }
  };
  stages.acquire(turn, factors.gather.data != nullptr);
  decode_for(0);
  fence_sums<kSlabs, kTokens>(sums);
#pragma unroll 1
  do {
    const int held = turn.stage;
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int x = column_of(round);
      const uint32_t chunk = held * plan.stage_bytes / kChunkBytes +
                             x / kLineElements<T> * plan.tokens * kLineChunks +
                             x % kLineElements<T> / kChunkElements<T>;
      start_decoded<T, kTokens, kSteps>(sums[round % kSlabs], weights[round % 2], descriptor(tokens + chunk),
                                        k == 0 && x == 0);
      if (round > 0) cute::warpgroup_wait<1>();
      // After the last stage, what is decoded is not used. Behind a branch, ptxas would serialise all
      // products.
      if (round == kRounds - 1 && (k += kCodedDepth) < factors.depth) {
        turn.advance(plan.stages);
        stages.acquire(turn, factors.gather.data != nullptr);
      }
      decode_for((round + 1) % kRounds);
    }
    // Products that ran on into the next turn of the loop would hold their registers throughout the kernel.
    fence_registers<4 * kSteps>(weights[0]);
    cute::warpgroup_wait<0>();
    stages.release(held, true);
  } while (k < factors.depth);
  fence_sums<kSlabs, kTokens>(sums);
  stages.pass_turn();
}

/// With rows of e4m3 nothing is decoded. A stage is one block, whose sums are scaled a slab at a time while
/// the other warpgroup has the tensor cores.
template <int kSlabs, int kTokens, class AnyFormat, class Decoding>
LF_DEVICE void multiply_codes(const Stages& stages, const CodedFactors<e4m3, AnyFormat>& factors,
                              const Decoding& decoder, NoLineFactors none, const Work& work, auto& sums) {
  const Plan& plan = stages.plan();
  auto scales = scales_of<kSlabs>(decoder, factors, work.tile);
  const auto thread = static_cast<int>(threadIdx.x % kWarpgroupThreads);
  const float* const own_row = thread < work.tile.rows.size
                                   ? factors.row_in(factors.row_scales, work.tile.rows.start + thread)
                                   : nullptr;
  const auto row_scale_at = [&](int k) {
    return own_row != nullptr && k < factors.depth ? own_row[k / kFp8Block * factors.row_scales.pitches.x]
                                                   : 0.0F;
  };
  // If all lines of a slab share their scales, each row's is multiplied by those just once.
  const bool shares_scales = factors.coded.row_bits >= 7 &&
                             (!factors.has_pairs_apart || (kSlabs == 2 && factors.width % kSlabLines == 0));
  // A thread finds the scales of four of its tokens in each chunk.
  const uint32_t own_place =
      (thread / 16 * 16 + thread % 8 / 2 * 4 + thread / 8 % 2 * 2 + thread % 2) * sizeof(float);
  const Shared spare = stages.first() + plan.stage_bytes - (1 + stages.warpgroup()) * 2 * kRowScaleBytes;
  const auto weight_scale = [&](int line) { return __uint_as_float(scales.of(line, 0).factor); };
  const uint32_t weights = chunk_number(stages.first()) + stages.lines_before() * kLineChunks;
  const uint32_t tokens = chunk_number(stages.first() + plan.weight_bytes);
  float row_scale = row_scale_at(0);
#pragma unroll
  for (int i = 0; i < kSlabs * kTokens / 2; ++i) sums[i / (kTokens / 2)][i % (kTokens / 2)] = 0;
  Turn turn = work.first;
  int k = 0;
#pragma unroll 1
  do {
    stages.acquire(turn, factors.gather.data != nullptr);
    const uint32_t offset = turn.stage * plan.stage_bytes;
#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      float block[1][kTokens / 2];
      start_products<e4m3, 1, kTokens, false>(
          block, descriptor(weights + offset / kChunkBytes + slab * kSlabLines * kLineChunks),
          descriptor(tokens + offset / kChunkBytes), true);
      if (slab == 0) {
        scales.advance(none);
#pragma unroll
        for (int i = 0; i < kSlabs; ++i)
          store_shared(spare + offset + i * kRowScaleBytes + own_place,
                       shares_scales ? weight_scale(2 * i) * row_scale : row_scale);
        stages.crew().synchronise();
        row_scale = row_scale_at(k + kFp8Block);
      }
      cute::warpgroup_wait<0>();
      fence_sums<1, kTokens>(block);
      const auto add_block = [&](const auto& scale_of) {
#pragma unroll
        for (int first = 0; first < kTokens / 2; first += 8) {
          const auto of_rows = std::bit_cast<std::array<float, 4>>(uint4{
              chunk_at(spare + offset + slab * kRowScaleBytes + (first / 2 + own_lane() % 4) * kChunkBytes)});
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            float& sum = sums[slab][first + i];
            sum = lanefuse::fma(block[0][first + i], scale_of(i / 2 % 2, of_rows[i / 4 * 2 + i % 2]), sum);
          }
        }
      };
      if (shares_scales) {
        add_block([](int /*half*/, float both) { return both; });
      } else {
        add_block([&](int half, float of_row) { return weight_scale(2 * slab + half) * of_row; });
      }
      fence_registers<kTokens / 2>(sums[slab]);
    }
    __syncwarp();
    stages.release(turn.stage, true);
    turn.advance(plan.stages);
  } while ((k += kCodedDepth) < factors.depth);
  stages.pass_turn();
}

template <int kBatches, class T, class AnyFormat>
LF_DEVICE void multiply(const Stages& stages, const CodedFactors<T, AnyFormat>& factors, const Work& work,
                        Fragments<kBatches>& sums) {
  const int lines = stages.plan().lines;
  const auto line_factors = find_line_factors<4>(factors, work.tile.group, [&](int i) {
    return fragment_line(i) < lines ? factors.line(work.tile.column, lines, fragment_line(i)) : -1;
  });
  with_decoder<T>(factors.coded, [&](const auto& decoder) {
    const int slabs = stages.plan().lines / kSlabLines;
    with_constant<0, 8>((slabs - 1) * 4 + coded_index(slabs, work.tile.rows.size), [&](auto shape) {
      constexpr int kSlabs = shape.value / 4 + 1;
      constexpr int kTokens = coded_width(kSlabs, shape.value % 4);
      multiply_codes<kSlabs, kTokens>(stages, factors, decoder, line_factors, work, sums);
    });
  });
  restore<kBatches>(sums, line_factors);
}

}  // namespace lanefuse::detail::cuda::hopper
