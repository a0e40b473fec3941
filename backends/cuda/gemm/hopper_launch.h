#pragma once

#include <lanefuse/backends/cuda/gemm/hopper.h>

// The host's side of the Hopper kernel.

namespace lanefuse::detail::cuda::hopper {

// TMA takes only whole chunks, and strides that go forward.

template <class T>
bool can_load_weights(const Factors<T>& factors) {
  const Pitches weights = factors.weights.pitches;
  return grain_of_weights(factors) != Grain::kElements && weights.x > 0 && weights.y > 0 &&
         (weights.z > 0 || factors.groups.count == 1);
}

template <class T, class AnyFormat>
bool can_load_weights(const CodedFactors<T, AnyFormat>& factors) {
  const Strided<uint8_t>& bytes = factors.coded.bytes;
  return has_regular_codes(factors) && (bytes.pitches.y > 0 || factors.lines == 1) &&
         (bytes.pitches.z > 0 || factors.groups.count == 1);
}

template <class Epilogue, class Operands>
bool can_run(CudaStream stream, const Operands& factors) {
  if constexpr (NarrowFloat<typename Operands::Element>) {
    return factors.depth > 0 && can_load_weights(factors) &&
           grain_of(factors.rows, factors.depth) == Grain::kAlongK &&
           (factors.rows.pitches.y > 0 || factors.source_rows == 1 || factors.gather.data != nullptr) &&
           has_wgmma_code<gemm_kernel<Operands, Epilogue>>(stream);
  } else {
    return false;
  }
}

template <class T>
CUtensorMap map_of(const T* data, const Extent& extent, int64_t row_pitch, int64_t plane_pitch, int box_rows,
                   int box_bytes = kLineBytes) {
  const int64_t pitch = extent.height == 1 ? extent.width : row_pitch;
  return tensor_map<3, sizeof(T)>(data, {extent.width, extent.height, extent.depth},
                                  std::array{pitch, plane_pitch > 0 ? plane_pitch : pitch}, box_rows, 1,
                                  box_bytes);
}

template <class T>
CUtensorMap map_of_weights(const Factors<T>& factors, const Plan& plan) {
  const auto& [data, pitches] = factors.weights;
  const int groups = factors.groups.count;
  return plan.is_transposed
             ? map_of(data, {factors.lines, factors.depth, groups}, pitches.x, pitches.z, kLineElements<T>)
             : map_of(data, {factors.depth, factors.lines, groups}, pitches.y, pitches.z, plan.lines / 2);
}

template <class T, class AnyFormat>
CUtensorMap map_of_weights(const CodedFactors<T, AnyFormat>& factors, const Plan& plan) {
  const auto& [data, pitches] = factors.coded.bytes;
  const Extent bytes{int64_t{factors.depth} * factors.coded.code_bits / 8, factors.lines,
                     factors.groups.count};
  return map_of(data, bytes, pitches.y, pitches.z, plan.lines / 2, plan.line_bytes);
}

Maps maps_of(const auto& factors, const Plan& plan) {
  return {map_of_weights(factors, plan), factors.gather.data != nullptr
                                             ? CUtensorMap{}
                                             : map_of(factors.rows.data, {factors.depth, factors.source_rows},
                                                      factors.rows.pitches.y, 0, plan.token_box)};
}

template <class Operands, class Epilogue>
void run(CudaStream stream, const Operands& factors, const Epilogue& epilogue, const Plan& plan) {
  constexpr auto kKernel = gemm_kernel<Operands, Epilogue>;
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
