#pragma once

#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/backends/cuda/reduce/team.h>

// What the kernels for sm_90a share: rings of stages, and how TMA and wgmma name memory.

namespace lanefuse::detail::cuda {

#ifdef CUTE_ARCH_MMA_SM90A_ENABLED
inline constexpr bool kHasWgmma = true;
#else
inline constexpr bool kHasWgmma = false;
#endif

/// For any other architecture such a kernel is empty, and its bound of one thread tells the host so.
template <auto kKernel>
bool has_wgmma_code(CudaStream stream) {
  return once_per_device(stream, [] { return attributes_of<kKernel>().maxThreadsPerBlock; }) > 1;
}

template <class = void>
__global__ void __launch_bounds__(kHasWgmma ? kWarpSize : 1) wgmma_probe() {}

/// Set one up with cute::initialize_barrier. Where the assert of Barrier::init is on, that call makes ptxas
/// serialise every wgmma.
using Barrier = cutlass::arch::ClusterTransactionBarrier;

/// A place in a ring of stages.
struct Turn {
  int stage = 0;
  uint32_t phase = 0;

  LF_DEVICE void advance(int stages) {
    if (++stage == stages) *this = {0, phase ^ 1};
  }
};

LF_DEVICE uint32_t chunk_number(Shared address) { return address % (1 << 18) / kChunkBytes; }

/// Lines of shared memory as wgmma names them, from the chunk of this number on. A transposed operand of
/// over 64 columns has its next 64 `part_chunks` later.
LF_DEVICE uint64_t descriptor(uint32_t chunk, uint32_t part_chunks = 0) {
  cute::GmmaDescriptor lines;
  lines.bitfield.leading_byte_offset_ = part_chunks;
  lines.bitfield.stride_byte_offset_ = 8 * kLineChunks;
  lines.bitfield.layout_type_ = static_cast<uint8_t>(cute::SM90::GMMA::LayoutType::B128);
  return lines.desc_ | chunk;
}

/// Elements of kSize bytes, in boxes of `box_bytes` by `box_rows` by `box_planes`. Dimensions go from the
/// innermost out.
template <size_t kRank, int kSize = 2>
CUtensorMap tensor_map(const void* data, const std::array<int64_t, kRank>& extents,
                       const std::array<int64_t, kRank - 1>& pitches, int box_rows, int box_planes = 1,
                       int box_bytes = kLineBytes) {
  std::array<cuuint64_t, kRank> shape{};
  std::array<cuuint64_t, kRank - 1> strides{};
  std::array<cuuint32_t, kRank> steps{};
  std::ranges::copy(extents, shape.begin());
  std::ranges::transform(pitches, strides.begin(), [](int64_t pitch) { return pitch * kSize; });
  steps.fill(1);
  std::array box = steps;
  box[0] = box_bytes / kSize;
  box[1] = box_rows;
  box[2] = box_planes;
  CUtensorMap map;
  // Fetching 256 bytes of a row at a time gets 5% more out of DRAM than 128.
  const CUresult status = CUTLASS_CUDA_DRIVER_WRAPPER_CALL(cuTensorMapEncodeTiled)(
      &map, kSize == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8, kRank,
      const_cast<void*>(data), shape.data(), strides.data(), box.data(), steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE,
      box_bytes == kLineBytes ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (status != CUDA_SUCCESS)
    throw CudaError(join("lanefuse: describing an operand to TMA failed with driver error ", status));
  return map;
}

}  // namespace lanefuse::detail::cuda
