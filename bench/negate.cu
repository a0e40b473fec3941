#include <cstdint>

#include <lanefuse/backends/cuda/runtime/runtime.h>

namespace bench {
namespace {

constexpr int kThreads = 128;

/// The plainest kernel that reaches memory speed: two 128-bit accesses a thread.
__global__ void negate_kernel(float4* __restrict__ to, const float4* __restrict__ from, int64_t count) {
  const int64_t first = int64_t{blockIdx.x} * 2 * kThreads + threadIdx.x;
  const int64_t second = first + kThreads;
  if (first >= count) return;
  const float4 a = from[first];
  const float4 b = from[second < count ? second : first];
  to[first] = {-a.x, -a.y, -a.z, -a.w};
  if (second < count) to[second] = {-b.x, -b.y, -b.z, -b.w};
}

}  // namespace

void negate(lanefuse::CudaStream stream, float* to, const float* from, int64_t count) {
  const auto blocks = static_cast<unsigned>(count / 4 / (2 * kThreads) + 1);
  negate_kernel<<<blocks, kThreads, 0, stream.handle>>>(reinterpret_cast<float4*>(to),
                                                        reinterpret_cast<const float4*>(from), count / 4);
  lanefuse::detail::cuda::check(cudaGetLastError(), "launching the copy");
}

}  // namespace bench
