#include <lanefuse/backends/cuda/runtime/runtime.h>

#include "occupy.h"

namespace {

__global__ void stay(volatile int* flags) {
  flags[1 + blockIdx.x] = 1;
  __threadfence_system();
  for (int naps = 0; naps < 100'000 && flags[0] == 0; ++naps) __nanosleep(100'000);
}

}  // namespace

int occupy_all_but_one_sm(lanefuse::CudaStream stream, volatile int* flags) {
  using lanefuse::detail::cuda::check;
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, stream.device_index), "reading the device's properties");
  // A block with all of an SM's shared memory leaves room for no other.
  const auto bytes = static_cast<int>(device.sharedMemPerBlockOptin);
  check(cudaFuncSetAttribute(stay, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
        "asking for shared memory");
  stay<<<device.multiProcessorCount - 1, 1, bytes, stream.handle>>>(flags);
  check(cudaGetLastError(), "launching a kernel");
  return device.multiProcessorCount - 1;
}
