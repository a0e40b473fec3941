#pragma once

#include <lanefuse/backends/cuda/gemm/hopper.h>

// The host's side of the Hopper kernel.

namespace lanefuse::detail::cuda::hopper {

/// TMA takes only whole chunks, and strides that go forward.
template <class T, class Epilogue>
bool can_run(CudaStream stream, const Factors<T>& factors) {
  if constexpr (HalfFloat<T>) {
    const Pitches weights = factors.weights.pitches;
    return factors.depth > 0 && grain_of_weights(factors) != Grain::kElements &&
           grain_of(factors.rows, factors.depth) == Grain::kAlongK && weights.x > 0 && weights.y > 0 &&
           (weights.z > 0 || factors.groups.count == 1) &&
           (factors.rows.pitches.y > 0 || factors.source_rows == 1 || factors.gather.data != nullptr) &&
           has_wgmma_code<gemm_kernel<T, Epilogue>>(stream);
  } else {
    return false;
  }
}

inline CUtensorMap map_of(const void* data, const Extent& extent, int64_t row_pitch, int64_t plane_pitch,
                          int box_rows) {
  return tensor_map<3>(data, {extent.width, extent.height, extent.depth},
                       {row_pitch, plane_pitch > 0 ? plane_pitch : row_pitch}, box_rows);
}

template <class T>
Maps maps_of(const Factors<T>& factors, const Plan& plan) {
  const auto& [data, pitches] = factors.weights;
  const int groups = factors.groups.count;
  return {plan.is_transposed
              ? map_of(data, {factors.lines, factors.depth, groups}, pitches.x, pitches.z, kLineElements<T>)
              : map_of(data, {factors.depth, factors.lines, groups}, pitches.y, pitches.z, plan.lines / 2),
          factors.gather.data != nullptr
              ? CUtensorMap{}
              : map_of(factors.rows.data, {factors.depth, factors.source_rows},
                       factors.source_rows > 1 ? factors.rows.pitches.y : factors.depth, 0, plan.token_box)};
}

template <class T, class Epilogue>
void run(CudaStream stream, const Factors<T>& factors, const Epilogue& epilogue, const Plan& plan) {
  constexpr auto kKernel = gemm_kernel<T, Epilogue>;
  const DeviceScope scope(stream);  // Describing the operands needs a context too.
  const auto down = static_cast<uint32_t>(plan.down);
  const TileShape shape{{down * plan.tokens, down * kBatchTokens},
                        plan.across * plan.warpgroups * plan.lines / Epilogue::kSums};
  const Block block{kThreads, sizeof(Memory), static_cast<unsigned>(plan.blocks)};
  const int resident = plan.blocks == 1 ? resident_blocks<kKernel, 1>(stream, block)
                                        : resident_blocks<kKernel, 2>(stream, block);
  launch_tiles<kKernel>(stream, tiles_of(factors, shape), block, resident, maps_of(factors, plan), factors,
                        epilogue, plan);
}

}  // namespace lanefuse::detail::cuda::hopper
