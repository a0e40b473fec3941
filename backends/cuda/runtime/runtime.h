#pragma once

#include <optional>

#include <cuda_runtime_api.h>

#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/error.h>

namespace lanefuse::detail::cuda {

/// Inline, because each library has its own copy of the CUDA runtime, with its own last error.
inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // It is reported here, so a later check shouldn't find it again.
  throw CudaError(join("lanefuse: ", action, " failed: ", cudaGetErrorString(status), " (",
                       cudaGetErrorName(status), ")"));
}

/// The most blocks that LANEFUSE_CUDA_CLUSTER lets a row have.
int allowed_cluster();

/// Makes a stream's device the current one for a while. It pushes that device's context, since going back
/// with cudaSetDevice() would make a context on device 0 for a thread that had none.
class DeviceScope {
 public:
  explicit DeviceScope(CudaStream stream);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  std::optional<int> pushed_device_;
};

}  // namespace lanefuse::detail::cuda
