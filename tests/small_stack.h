#pragma once

#include <climits>
#include <future>

#include <gtest/gtest.h>
#include <pthread.h>

/// Runs `body` on a thread with 64 KB of stack, or the least that the system allows.
template <class Body>
void on_small_stack(const Body& body) {
  std::packaged_task<void()> task(body);
  std::future<void> outcome = task.get_future();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, std::max<size_t>(64UL << 10, PTHREAD_STACK_MIN)), 0);
  // Or a large frame would reach past the guard, and overwrite something else without a fault.
  ASSERT_EQ(pthread_attr_setguardsize(&attributes, 4UL << 20), 0);
  const auto run = [](void* own) -> void* {
    (*static_cast<decltype(task)*>(own))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, run, &task), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  outcome.get();
}
