#include <cstdlib>
#include <limits>

#include <lanefuse/backends/cuda/runtime/runtime.h>
#include <lanefuse/core/execution_model/gemm/tensor_core.h>

namespace lanefuse {

using detail::cuda::check;
using detail::cuda::DeviceScope;

void CudaStream::synchronize() const {
  const DeviceScope scope(*this);
  check(cudaStreamSynchronize(handle), "waiting for the stream");
}

int cuda_device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorNoDevice || status == cudaErrorInsufficientDriver ||
      status == cudaErrorStubLibrary) {
    cudaGetLastError();
    return 0;
  }
  check(status, "counting devices");
  return count;
}

std::string hardware_name(CudaStream stream) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, stream.device_index), "reading the device's name");
  return properties.name;
}

namespace detail {

int cuda::allowed_cluster() {
  const char* const cap = std::getenv("LANEFUSE_CUDA_CLUSTER");
  if (cap == nullptr || *cap == '\0') return std::numeric_limits<int>::max();
  for (const int blocks : {1, 2, 4, 8, 16}) {
    if (std::to_string(blocks) == cap) return blocks;
  }
  refuse("lanefuse", "LANEFUSE_CUDA_CLUSTER must be 1, 2, 4, 8 or 16, but is \"", cap, '"');
}

Matching matching_of(CudaStream stream) {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, stream.device_index),
        "reading the device's compute capability");
  if (major < 9) return Matching::kAmpere;
  // Only code for 90a reaches Hopper's fp8 unit.
  constexpr bool kHasCodeFor90a = LANEFUSE_DETAIL_HAS_90A;
  return major == 9 && kHasCodeFor90a ? Matching::kHopper : Matching::kBlackwell;
}

void* allocate(CudaStream stream, size_t bytes) {
  const DeviceScope scope(stream);
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), join("allocating ", bytes, " bytes").c_str());
  return memory;
}

// A destructor can't throw. What makes this fail is an earlier fault, which the next call reports.
void release(CudaStream stream, void* memory) noexcept try {
  const DeviceScope scope(stream);
  cudaFree(memory);
} catch (const CudaError&) {  // NOLINT(bugprone-empty-catch)
}

void copy_bytes(CudaStream stream, void* to, const void* from, size_t bytes) {
  const DeviceScope scope(stream);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream.handle), "copying");
}

bool can_reach(CudaStream stream, const void* address) {
  const DeviceScope scope(stream);
  cudaPointerAttributes memory{};
  check(cudaPointerGetAttributes(&memory, address), "looking up a pointer");
  if (memory.type == cudaMemoryTypeDevice) return memory.device == stream.device_index;
  return memory.type == cudaMemoryTypeManaged ||
         (memory.type == cudaMemoryTypeHost && memory.devicePointer == address);
}

}  // namespace detail
}  // namespace lanefuse
