#include <filesystem>

#include <sys/wait.h>
#include <unistd.h>

#include <lanefuse/ops/norm/fused_add_rms_norm.h>

#include "../support.h"

namespace {

/// Normalises rows of 2, and says whether they came out as 1.
bool normalizes(lf::CpuStream stream, int64_t rows) {
  const std::vector<float> ones(rows * 4096, 1);
  const lf::Buffer<float> x(stream, {rows, 4096}, ones);
  const lf::Buffer<float> residual(stream, {rows, 4096}, ones);
  lf::fused_add_rms_norm(stream, {x, residual, lf::View(ones.data(), {4096}), x, residual, 0});
  return x.to_vector(stream) == ones;
}

ptrdiff_t running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST(CpuThreads, OnlyLargeCallsWakeThem) {
  if (!std::filesystem::exists("/proc/self/task")) GTEST_SKIP() << "threads are counted through /proc";
  const ptrdiff_t before = running_threads();
  const lf::CpuStream more{.threads = static_cast<int>(before) + 2};
  EXPECT_TRUE(normalizes(more, 2));
  EXPECT_EQ(running_threads(), before);
  EXPECT_TRUE(normalizes(more, 64));
  EXPECT_GT(running_threads(), before);
}

TEST(CpuThreads, ForkedChildFinishes) {
  ASSERT_TRUE(normalizes({.threads = 3}, 64));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Ends a hang.
    _exit(normalizes({.threads = 3}, 64) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(CpuThreads, NegativeCountIsRefused) {
  expect_refusal([] { normalizes({.threads = -1}, 1); }, "threads must be 0 or more, but is -1");
}

}  // namespace
