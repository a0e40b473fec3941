#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>

#include <lanefuse/backends/cuda/runtime/runtime.h>

#define LF_DEVICE __device__ __forceinline__

namespace lanefuse::detail::cuda {

/// It starts once all blocks have said so, or ended. Only a kernel that has waited may say so, which
/// attention's join_kernel counts on.
LF_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Every kernel calls this before it touches memory. From sm_90 on, a kernel is launched while the one
/// before it still runs, and waits here; that hides most of the launch.
LF_DEVICE void wait_for_earlier_kernels(bool next_may_start = true) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  if (next_may_start) let_next_kernel_start();
}

/// Touches each cache line of a kernel's parameter, while there is time before the wait. That takes up to 3%
/// off the shortest calls.
template <class Parameter>
LF_DEVICE void warm_up(const Parameter& parameter) {
  constexpr size_t kLineBytes = 64;
  constexpr size_t kMostBytes = 2048;  // What the cache holds.
  if constexpr (sizeof(Parameter) <= kMostBytes && alignof(Parameter) >= 4) {
    const auto* const words = reinterpret_cast<const uint32_t*>(&parameter);
    uint32_t mixed = words[sizeof(Parameter) / 4 - 1];
#pragma unroll
    for (size_t byte = 0; byte + 4 < sizeof(Parameter); byte += kLineBytes) mixed ^= words[byte / 4];
    if (mixed == 0x9e3779b9) __nanosleep(0);  // A use that the compiler can't remove.
  }
}

/// What `ask()` gives on the stream's device, where it is asked just once. Each place that calls this has its
/// own answers.
template <class Ask>
int once_per_device(CudaStream stream, const Ask& ask) {
  static std::array<std::atomic<int>, 64> answers{};  // One more than the answer, or 0.
  std::atomic<int> unkept = 0;
  const auto device = static_cast<size_t>(stream.device_index);
  std::atomic<int>& answer = device < answers.size() ? answers[device] : unkept;
  if (answer == 0) {
    const DeviceScope scope(stream);
    answer = ask() + 1;
  }
  return answer - 1;
}

template <auto kKernel>
cudaFuncAttributes attributes_of() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kKernel)), "loading a kernel");
  return attributes;
}

/// Whether the code that the device runs for a kernel has that wait, and clusters. Older PTX on a newer GPU
/// has neither.
template <auto kKernel>
bool has_sm90_code(CudaStream stream) {
  return once_per_device(stream, [] { return attributes_of<kKernel>().ptxVersion; }) >= 90;
}

struct Block {
  dim3 threads;
  size_t shared_bytes = 0;
  unsigned per_cluster = 1;
  size_t most_shared_bytes = 0;  ///< Of any launch of this kernel, if they differ.
};

/// A kernel must ask for more shared memory than this, and for a larger cluster.
inline constexpr size_t kPortableSharedBytes = 48 * 1024;
inline constexpr unsigned kPortableCluster = 8;

/// Asks at each launch, since cudaDeviceReset() forgets the answers.
template <auto kKernel>
void ask_for_room(CudaStream stream, const Block& block) {
  const auto* const kernel = reinterpret_cast<const void*>(kKernel);
  if (block.per_cluster > kPortableCluster)
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1),
          "allowing clusters");
  if (block.shared_bytes == 0) return;
  const int own =
      once_per_device(stream, [] { return static_cast<int>(attributes_of<kKernel>().sharedSizeBytes); });
  if (own + block.shared_bytes <= kPortableSharedBytes) return;
  // The same for each of a kernel's launches, which other threads may be making.
  const auto most =
      static_cast<int>(std::max({block.shared_bytes, block.most_shared_bytes, kPortableSharedBytes}));
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most),
        "asking for shared memory");
}

inline unsigned checked_blocks(int64_t blocks) {
  if (blocks > std::numeric_limits<int32_t>::max())
    refuse("lanefuse", "a call needs ", blocks, " blocks, more than a grid holds");
  return static_cast<unsigned>(blocks);
}

template <auto kKernel, class... Arguments>
void launch(CudaStream stream, int64_t blocks, Block block, const Arguments&... arguments) {
  const DeviceScope scope(stream);
  ask_for_room<kKernel>(stream, block);
  std::array<cudaLaunchAttribute, 2> attributes{};
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {block.per_cluster, 1, 1};
  const cudaLaunchConfig_t config{dim3(checked_blocks(blocks)),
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
