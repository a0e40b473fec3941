#pragma once

#include <lanefuse/backends/cuda/runtime/launch.h>
#include <lanefuse/core/execution_model/row/links.h>

namespace lanefuse::detail::cuda {

/// Static, so that it is held to its kernel's number of registers under separable compilation too.
template <class Run>
static __device__ __noinline__ void call_apart(Run run) {
  run();
}

/// What a Replay needs of the GPU. It lies in shared memory.
struct ReplayLog {
  NodeStack<AnyValue> nodes;
  std::array<std::byte, 4096> results;

  LF_DEVICE std::byte* result(size_t offset, size_t bytes) {
    if (offset + bytes > results.size()) __trap();
    return &results[offset];
  }

  /// A GPU can't unwind. But the program is inlined into one function, so a bare `ret` leaves it all.
  template <class Run>
  static LF_DEVICE void until_left(const Run& run) {
    call_apart(run);
  }

  static LF_DEVICE void leave() { asm volatile("ret;" ::: "memory"); }
};

}  // namespace lanefuse::detail::cuda
