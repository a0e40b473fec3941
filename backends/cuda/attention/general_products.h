#pragma once

#include <lanefuse/backends/cuda/attention/own_rows.h>

// A warp's two products with one stage of the general kernel.

namespace lanefuse::detail::cuda::attention::general {

LF_DEVICE uint32_t warps_first_row() { return threadIdx.x / kWarpSize * kWarpRows; }

template <class Shape, bool = HalfFloat<typename Shape::T>>
struct Products {
  using T = typename Shape::T;

  static LF_DEVICE void add_scores(float* scores, Shape::Queries queries, Shape::Stage keys) {
    const uint32_t lane = own_lane();
#pragma unroll
    for (int chunk = 0; chunk < Shape::kColumns / 8; chunk += 2) {
      const uint4 own = load_matrices(queries.place(warps_first_row() + lane % 16, chunk + lane / 16));
#pragma unroll
      for (int key = 0; key < Shape::kStageKeys; key += 16) {
        const uint4 both = load_matrices(keys.place(key + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2));
        multiply_in_warp<T>(scores + key / 2, own, {both.x, both.y});
        multiply_in_warp<T>(scores + key / 2 + 4, own, {both.z, both.w});
      }
    }
  }

  static LF_DEVICE void add_values(float* sums, const uint32_t* weights, Shape::Stage values) {
    const uint32_t lane = own_lane();
#pragma unroll
    for (int key = 0; key < Shape::kStageKeys; key += 16) {
      const uint32_t* const pairs = weights + key / 4;
      const uint4 own{pairs[0], pairs[1], pairs[2], pairs[3]};
#pragma unroll
      for (int chunk = 0; chunk < Shape::kColumns / 8; chunk += 2) {
        const uint4 both = load_matrices<true>(values.place(key + lane % 16, chunk + lane / 16));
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

  static LF_DEVICE void add_scores(float* scores, Shape::Queries queries, Shape::Stage keys) {
    const uint32_t row = warps_first_row() + own_lane() / 4;
#pragma unroll 1
    for (int at = 0; at < Shape::kStageKeys / 8 * Shape::Stage::kParts; ++at) {
      const int run = at / Shape::Stage::kParts;
      const uint32_t key = run * 8 + own_lane() % 4 * 2;
      float chains[2][2] = {};
#pragma unroll
      for (int i = 0; i < kLineChunks; ++i) {
        const int chunk = at % Shape::Stage::kParts * kLineChunks + i;
        const uint4 own[2]{chunk_at(queries.place(row, chunk)), chunk_at(queries.place(row + 8, chunk))};
        const uint4 theirs[2]{chunk_at(keys.place(key, chunk)), chunk_at(keys.place(key + 1, chunk))};
        extend_chains(chains, own, theirs);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) scores[4 * run + i] += chains[i / 2][i % 2];
    }
  }

  static LF_DEVICE void add_values(float* sums, const float* weights, Shape::Stage values) {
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
        const uint4& chunk = chunk_at(values.place(key, 2 * run + lane % 4 / 2));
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

}  // namespace lanefuse::detail::cuda::attention::general
