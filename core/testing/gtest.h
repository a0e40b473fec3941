#pragma once

#include <gtest/gtest.h>

#include <lanefuse/core/testing/trial.h>

/// Like TEST, but defines `suite.name_cpu` and `suite.name_cuda` from one body, which sees `backend`.
/// A backend that can't run here is reported as skipped.
#define LANEFUSE_TEST(suite, name)                                          \
  static void suite##_##name##_body(::lanefuse::testing::Backend backend);  \
  LANEFUSE_DETAIL_TEST_ON(suite, name##_cpu, kCpu, suite##_##name##_body)   \
  LANEFUSE_DETAIL_TEST_ON(suite, name##_cuda, kCuda, suite##_##name##_body) \
  static void suite##_##name##_body(::lanefuse::testing::Backend backend)

#define LANEFUSE_DETAIL_TEST_ON(suite, name, which, body)                                               \
  TEST(suite, name) {                                                                                   \
    if (const auto reason = ::lanefuse::testing::reason_to_skip(::lanefuse::testing::Backend::which)) { \
      GTEST_SKIP() << *reason;                                                                          \
    }                                                                                                   \
    body(::lanefuse::testing::Backend::which);                                                          \
  }
