#include <array>
#include <atomic>

#include <pthread.h>

#include <lanefuse/core/fork_safe_mutex.h>

namespace lanefuse::detail {
namespace {

struct alignas(64) MutexInItsOwnLine : std::mutex {};

constinit std::array<MutexInItsOwnLine, 16> mutexes;
constinit std::atomic<size_t> handed_out = 0;

void lock_all() {
  for (std::mutex& mutex : mutexes) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes) mutex.unlock();
}

const int fork_handler = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

std::mutex& fork_safe_mutex() noexcept { return mutexes[handed_out++ % mutexes.size()]; }

}  // namespace lanefuse::detail
