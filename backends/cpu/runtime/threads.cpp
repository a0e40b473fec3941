#include <algorithm>
#include <atomic>
#include <exception>

#include <omp.h>
#include <pthread.h>

#include <lanefuse/backends/cpu/runtime/float_mode.h>
#include <lanefuse/backends/cpu/runtime/threads.h>
#include <lanefuse/backends/cpu/tuning.h>

namespace lanefuse::detail::cpu {
namespace {

// GNU OpenMP waits for ever on threads that a fork left behind, so a child works alone.
std::atomic<bool> is_forked_child = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

}  // namespace

int usable_threads(CpuStream stream) {
  if (stream.threads != 0) return is_forked_child ? std::min(stream.threads, 1) : stream.threads;
  return is_forked_child ? 1 : omp_get_max_threads();
}

int team_size(CpuStream stream, int64_t bytes) {
  return bytes < kMinThreadedBytes ? 1 : usable_threads(stream);
}

void run_ranges(int threads, int64_t count, RangeFunction function, const void* body) {
  const auto run = [&](int64_t begin, int64_t end) {
    const DefaultFloatMode float_mode;
    function(body, begin, end);
  };
  if (threads == 1 || count == 1) return run(0, count);
  std::exception_ptr failure;
  // Idle threads join too: GNU OpenMP ends those that a smaller team leaves out, and must start them again.
#pragma omp parallel for num_threads(threads) schedule(static)
  for (int64_t part = 0; part < threads; ++part) {
    const int64_t begin = part * (count / threads) + std::min(part, count % threads);
    const int64_t end = begin + count / threads + (part < count % threads ? 1 : 0);
    try {
      if (begin < end) run(begin, end);
    } catch (...) {
#pragma omp critical(lanefuse_failure)
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace lanefuse::detail::cpu
