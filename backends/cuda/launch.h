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

/// Whether the code that this device runs for a kernel holds that wait. Older PTX on a newer GPU does not.
template <auto kKernel>
bool waits_by_itself(int device) {
  enum Answer : uint8_t { kUnknown, kNo, kYes };
  static std::array<std::atomic<Answer>, 64> answers{};
  if (device >= static_cast<int>(answers.size())) return false;
  if (answers[device] == kUnknown) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kKernel)), "loading a kernel");
    answers[device] = attributes.ptxVersion >= 90 ? kYes : kNo;
  }
  return answers[device] == kYes;
}

struct Block {
  dim3 threads;
  size_t shared_bytes = 0;
};

template <auto kKernel, class... Arguments>
void launch(CudaStream stream, int64_t blocks, Block block, const Arguments&... arguments) {
  if (blocks > std::numeric_limits<int32_t>::max())
    refuse("lanefuse", "a call needs ", blocks, " blocks, more than a grid holds");
  const DeviceScope scope(stream);
  cudaLaunchAttribute overlap{};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{dim3(static_cast<unsigned>(blocks)),
                                  block.threads,
                                  block.shared_bytes,
                                  stream.handle,
                                  &overlap,
                                  waits_by_itself<kKernel>(stream.device_index) ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kKernel, arguments...), "launching a kernel");
}

}  // namespace lanefuse::detail::cuda
