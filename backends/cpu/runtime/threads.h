#pragma once

#include <cstdint>

#include <lanefuse/core/data/stream.h>

namespace lanefuse::detail::cpu {

int usable_threads(CpuStream stream);

/// How many threads a call that moves `bytes` may use: all of the stream's, or just the caller.
int team_size(CpuStream stream, int64_t bytes);

using RangeFunction = void (*)(const void* body, int64_t begin, int64_t end);
void run_ranges(int threads, int64_t count, RangeFunction function, const void* body);

/// Splits [0, count) evenly and calls `body(begin, end)` on each thread. An exception reaches the caller.
/// OpenMP stays behind run_ranges, so that kernel files need no flag for it.
template <class Body>
void parallel_for(int threads, int64_t count, const Body& body) {
  run_ranges(
      threads, count,
      [](const void* erased, int64_t begin, int64_t end) { (*static_cast<const Body*>(erased))(begin, end); },
      &body);
}

}  // namespace lanefuse::detail::cpu
