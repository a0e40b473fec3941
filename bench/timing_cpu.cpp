#include <chrono>
#include <cstring>

#include <lanefuse/backends/cpu/runtime/threads.h>

#include "timing.h"

namespace bench {
namespace {

/// On the same threads as the ops.
template <class Body>
void in_parallel(lf::CpuStream stream, int64_t floats, const Body& body) {
  lf::detail::cpu::parallel_for(lf::detail::cpu::team_size(stream, floats * 8), floats, body);
}

}  // namespace

Stopwatch make_stopwatch(lf::CpuStream /*stream*/, const Calls& calls) {
  return [calls] {
    const auto start = std::chrono::steady_clock::now();
    for (const auto& call : calls) call();
    const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
    return elapsed.count() / static_cast<double>(calls.size());
  };
}

void negate(lf::CpuStream stream, float* to, const float* from, int64_t count) {
  in_parallel(stream, count, [&](int64_t begin, int64_t end) {
    std::transform(from + begin, from + end, to + begin, std::negate<>());
  });
}

void clone(lf::CpuStream stream, float* to, const float* from, int64_t count) {
  in_parallel(stream, count, [&](int64_t begin, int64_t end) {
    std::memcpy(to + begin, from + begin, (end - begin) * sizeof(float));
  });
}

}  // namespace bench
