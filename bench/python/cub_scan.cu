// CUB's scans for peers.py, which compiles this file and calls it through ctypes.

#include <cub/device/device_scan.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace {

struct RowOf {
  unsigned width;
  __host__ __device__ unsigned operator()(unsigned index) const { return index / width; }
};

struct ToFloat {
  template <class T>
  __host__ __device__ float operator()(T value) const {
    return value;
  }
};

/// Sums in f32, as lanefuse does. Several rows are a scan by key, which is what CUB offers for them.
template <class T>
cudaError_t cumsum(const T* x, T* out, int rows, int width, void* scratch, size_t bytes,
                   cudaStream_t stream) {
  const auto values = thrust::make_transform_iterator(x, ToFloat{});
  if (rows == 1) return cub::DeviceScan::InclusiveSum(scratch, bytes, values, out, width, stream);
  const auto keys = thrust::make_transform_iterator(thrust::counting_iterator<unsigned>(0),
                                                    RowOf{static_cast<unsigned>(width)});
  return cub::DeviceScan::InclusiveSumByKey(scratch, bytes, keys, values, out, rows * width,
                                            cuda::std::equal_to<>{}, stream);
}

}  // namespace

#define EXPORT(name, T)                                                                                  \
  extern "C" int name(const T* x, T* out, int rows, int width, void* scratch, int bytes, void* stream) { \
    return cumsum(x, out, rows, width, scratch, bytes, static_cast<cudaStream_t>(stream));               \
  }
EXPORT(cumsum_f32, float)
EXPORT(cumsum_f16, __half)
EXPORT(cumsum_bf16, __nv_bfloat16)
