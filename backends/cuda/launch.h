#pragma once

#include <array>
#include <atomic>
#include <limits>

#include <lanefuse/backends/cuda/runtime.h>

#define LF_DEVICE __device__ __forceinline__

namespace lanefuse::detail::cuda {

/// Every kernel calls this before it touches memory. From sm_90 on, a kernel is launched while the one
/// before it still runs, and waits here; that hides most of the launch.
LF_DEVICE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Whether the code that the device runs for a kernel has that wait, and clusters. Older PTX on a newer GPU
/// has neither.
template <auto kKernel>
bool has_sm90_code(CudaStream stream) {
  const int device = stream.device_index;
  enum Answer : uint8_t { kUnknown, kNo, kYes };
  static std::array<std::atomic<Answer>, 64> answers{};
  if (device >= static_cast<int>(answers.size())) return false;
  if (answers[device] == kUnknown) {
    const DeviceScope scope(stream);
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kKernel)), "loading a kernel");
    answers[device] = attributes.ptxVersion >= 90 ? kYes : kNo;
  }
  return answers[device] == kYes;
}

struct Block {
  dim3 threads;
  size_t shared_bytes = 0;
  unsigned per_cluster = 1;
};

template <auto kKernel, class... Arguments>
void launch(CudaStream stream, int64_t blocks, Block block, const Arguments&... arguments) {
  if (blocks > std::numeric_limits<int32_t>::max())
    refuse("lanefuse", "a call needs ", blocks, " blocks, more than a grid holds");
  const DeviceScope scope(stream);
  std::array<cudaLaunchAttribute, 2> attributes{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {block.per_cluster, 1, 1};
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks)),
                                  block.threads,
                                  block.shared_bytes,
                                  stream.handle,
                                  attributes.data(),
                                  !has_sm90_code<kKernel>(stream) ? 0U
                                  : block.per_cluster > 1         ? 2U
                                                                  : 1U};
  check(cudaLaunchKernelEx(&config, kKernel, arguments...), "launching a kernel");
}

}  // namespace lanefuse::detail::cuda
