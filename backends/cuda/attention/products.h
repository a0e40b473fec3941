#pragma once

#include <lanefuse/backends/cuda/attention/stages.h>
#include <lanefuse/backends/cuda/reduce/team.h>

// A warp's two products with one stage. With g = lane / 4 and t = lane % 4, a thread's [4j + 2h + c] belongs
// to the warp's row 8h + g, and to key or column 8j + 2t + c. That is the layout of mma.sync.

namespace lanefuse::detail::cuda::attention {

LF_DEVICE uint32_t own_lane() { return threadIdx.x % kWarpSize; }
LF_DEVICE uint32_t warps_first_row() { return threadIdx.x / kWarpSize * kWarpRows; }

template <class Shape, bool = HalfFloat<typename Shape::T>>
struct Products {
  using T = typename Shape::T;

  static LF_DEVICE void add_scores(float* scores, Shared queries, Shared keys) {
    const uint32_t lane = own_lane();
#pragma unroll
    for (int chunk = 0; chunk < Shape::kColumns / 8; chunk += 2) {
      const uint4 own =
          load_matrices(Shape::place(queries, warps_first_row() + lane % 16, chunk + lane / 16));
#pragma unroll
      for (int key = 0; key < Shape::kStageKeys; key += 16) {
        const uint4 both =
            load_matrices(Shape::place(keys, key + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
        multiply_in_warp<T>(scores + key / 2, own, {both.x, both.y});
        multiply_in_warp<T>(scores + key / 2 + 4, own, {both.z, both.w});
      }
    }
  }

  static LF_DEVICE void add_values(float* sums, const float* weights, Shared values) {
    const uint32_t lane = own_lane();
#pragma unroll
    for (int key = 0; key < Shape::kStageKeys; key += 16) {
      const float* const w = weights + key / 2;
      const uint4 own{round_pair<T>(w[0], w[1]), round_pair<T>(w[2], w[3]), round_pair<T>(w[4], w[5]),
                      round_pair<T>(w[6], w[7])};
#pragma unroll
      for (int chunk = 0; chunk < Shape::kColumns / 8; chunk += 2) {
        const uint4 both = load_matrices<true>(Shape::place(values, key + lane % 16, chunk + lane / 16));
        multiply_in_warp<T>(sums + 4 * chunk, own, {both.x, both.y});
        multiply_in_warp<T>(sums + 4 * chunk + 4, own, {both.z, both.w});
      }
    }
  }
};

/// f32 takes chains of fused multiply-adds. Its loops stay rolled, so its sums lie in local memory.
template <class Shape>
struct Products<Shape, false> {
  static_assert(Shape::kStageKeys == kFloatChain);

  static LF_DEVICE void add_scores(float* scores, Shared queries, Shared keys) {
    const uint32_t row = warps_first_row() + own_lane() / 4;
#pragma unroll 1
    for (int at = 0; at < Shape::kStageKeys / 8 * Shape::kParts; ++at) {
      const int run = at / Shape::kParts;
      const uint32_t key = run * 8 + own_lane() % 4 * 2;
      float chains[2][2] = {};
#pragma unroll
      for (int i = 0; i < kLineChunks; ++i) {
        const int chunk = at % Shape::kParts * kLineChunks + i;
        const uint4 own[2]{chunk_at(Shape::place(queries, row, chunk)),
                           chunk_at(Shape::place(queries, row + 8, chunk))};
        const uint4 theirs[2]{chunk_at(Shape::place(keys, key, chunk)),
                              chunk_at(Shape::place(keys, key + 1, chunk))};
        extend_chains(chains, own, theirs);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) scores[4 * run + i] += chains[i / 2][i % 2];
    }
  }

  static LF_DEVICE void add_values(float* sums, const float* weights, Shared values) {
    const uint32_t lane = own_lane();
    float all[2][kFloatChain];
#pragma unroll
    for (int i = 0; i < 2 * kFloatChain; ++i) {
      const int key = i / 2;
      all[i % 2][key] =
          Warp{}.from_lane(weights[key / 8 * 4 + i % 2 * 2 + key % 2], lane / 4 * 4 + key % 8 / 2);
    }
#pragma unroll 1
    for (int run = 0; run < Shape::kColumns / 8; ++run) {
      float chains[4] = {};
#pragma unroll
      for (int key = 0; key < kFloatChain; ++key) {
        const uint4& chunk = chunk_at(Shape::place(values, key, 2 * run + lane % 4 / 2));
        const float2 pair = reinterpret_cast<const float2*>(&chunk)[lane % 2];
#pragma unroll
        for (int i = 0; i < 4; ++i)
          chains[i] = ::fmaf(all[i / 2][key], i % 2 == 0 ? pair.x : pair.y, chains[i]);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[4 * run + i] += chains[i];
    }
  }
};

}  // namespace lanefuse::detail::cuda::attention
