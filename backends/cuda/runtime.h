#pragma once

#include <cuda_runtime_api.h>

#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/error.h>

// Inline, because kernels must be launched by the copy of the CUDA runtime that they were linked with.

namespace lanefuse::detail::cuda {

inline void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // It is reported here, so a later check shouldn't find it again.
  throw CudaError(join("lanefuse: ", action, " failed: ", cudaGetErrorString(status), " (",
                       cudaGetErrorName(status), ")"));
}

/// Makes a stream's device the current one for a while.
class DeviceScope {
 public:
  explicit DeviceScope(CudaStream stream) : wanted_(stream.device_index) {
    check(cudaGetDevice(&previous_), "finding the current device");
    if (previous_ != wanted_) check(cudaSetDevice(wanted_), "selecting the stream's device");
  }
  ~DeviceScope() {
    if (previous_ != wanted_) cudaSetDevice(previous_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int wanted_;
  int previous_ = 0;
};

}  // namespace lanefuse::detail::cuda
