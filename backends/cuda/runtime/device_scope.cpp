#include <cuda.h>
#include <dlfcn.h>

#include <lanefuse/backends/cuda/runtime/runtime.h>

namespace lanefuse::detail::cuda {
namespace {

/// The runtime has no calls for contexts. Linking the driver would keep a program from starting without one.
class Driver {
  void* library_ = dlopen("libcuda.so.1", RTLD_NOW);

  template <class Function>
  Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

 public:
  decltype(&cuCtxGetCurrent) current_context = find<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxPushCurrent) push = find<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent_v2");
  decltype(&cuCtxPopCurrent) pop = find<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent_v2");
  decltype(&cuDevicePrimaryCtxRetain) retain =
      find<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(&cuDevicePrimaryCtxRelease) release =
      find<decltype(cuDevicePrimaryCtxRelease)>("cuDevicePrimaryCtxRelease_v2");
};

/// Only once the runtime has found a driver.
const Driver& driver() {
  static const Driver functions;
  return functions;
}

void check_driver(CUresult status) {
  if (status != CUDA_SUCCESS)
    throw CudaError(join("lanefuse: selecting the stream's device failed with driver error ", status));
}

}  // namespace

DeviceScope::DeviceScope(CudaStream stream) {
  int current_device = 0;
  check(cudaGetDevice(&current_device), "finding the current device");
  CUcontext context = nullptr;
  check_driver(driver().current_context(&context));
  if (context != nullptr && current_device == stream.device_index) return;
  // The runtime then holds the context too, so that it outlives this scope.
  check(cudaInitDevice(stream.device_index, 0, 0), "selecting the stream's device");
  check_driver(driver().retain(&context, stream.device_index));
  check_driver(driver().push(context));
  pushed_device_ = stream.device_index;
}

DeviceScope::~DeviceScope() {
  if (!pushed_device_) return;
  CUcontext context = nullptr;
  driver().pop(&context);
  driver().release(*pushed_device_);
}

}  // namespace lanefuse::detail::cuda
