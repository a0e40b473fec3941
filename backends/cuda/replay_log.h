#pragma once

#include <lanefuse/backends/cuda/launch.h>
#include <lanefuse/core/execution_model/links.h>

namespace lanefuse::detail::cuda {

/// What a Replay needs of the GPU. It lies in shared memory.
struct ReplayLog {
  NodeStack<ReplayCell> nodes;
  std::array<std::byte, 4096> results;

  LF_DEVICE std::byte* result(size_t offset, size_t bytes) {
    if (offset + bytes > results.size()) __trap();
    return &results[offset];
  }

  /// A GPU can't unwind. But the program is inlined into this function, so a bare `ret` leaves both.
  template <class Run>
  static __device__ __noinline__ void until_left(Run run) {
    run();
  }

  static LF_DEVICE void leave() { asm volatile("ret;" ::: "memory"); }
};

}  // namespace lanefuse::detail::cuda
