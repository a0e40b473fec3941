#include <atomic>
#include <cfenv>
#include <filesystem>
#include <future>

#include <sys/wait.h>
#include <unistd.h>

#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/norm/layer_norm.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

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

template <class Check>
bool passes_in_a_child(const Check& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // Ends a hang.
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

TEST(CpuThreads, ForkedChildFinishes) {
  ASSERT_TRUE(normalizes({.threads = 3}, 64));
  EXPECT_TRUE(passes_in_a_child([] { return normalizes({.threads = 3}, 64); }));
}

TEST(CpuThreads, AChildCallsAnObjectThatAnotherThreadWasUsing) {
  const lf::RMSNormFwdOp norm({.eps = 0});
  const auto gives_one = [&] {
    float value = 2;
    const lf::View row(&value, {1});
    norm.forward(lf::CpuStream{}, row, {}, row);
    return value == 1;
  };
  ASSERT_TRUE(gives_one());
  std::atomic<bool> done = false;
  // This call spends most of its time with the object's lock.
  const auto other = std::async(std::launch::async, [&] {
    while (!done && norm.plan_count() == 1) {
    }
  });
  int children = 0;
  while (children < 100 && passes_in_a_child(gives_one)) ++children;
  done = true;
  other.wait();
  EXPECT_EQ(children, 100);
}

TEST(CpuThreads, TheirNumberChangesNoBitOfALongRow) {
  constexpr int64_t kLength = 1'000'003;
  const auto normalized = [](int threads) {
    const lf::CpuStream stream{threads};
    const lf::Buffer<float> x(stream, {kLength}, random_values<float>(kLength));
    lf::layer_norm(stream, {.x = x, .out = x});
    return x.to_vector(stream);
  };
  for (const int threads : {2, 7}) EXPECT_TRUE(normalized(threads) == normalized(1)) << threads;
}

TEST(CpuThreads, TheCallersFloatModeChangesNoBitAndIsKept) {
  constexpr int64_t kLength = 1 << 18;
  std::vector<float> values = random_values<float>(kLength);
  std::fill_n(values.begin(), kLength / 2, 0x1p-149F);
  const auto sums = [&](int threads) {
    const lf::CpuStream stream{threads};
    const lf::Buffer<float> x(stream, {kLength}, values);
    lf::CumsumArgs args{x, x};
    const auto scratch = lf::make_scratch(stream, args);
    args.scratch = scratch;
    lf::cumsum(stream, args);
    return x.to_vector(stream);
  };
  // On a new thread, whose OpenMP threads are new too and inherit its mode.
  const auto in_another_mode = [&](int threads) {
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);  // Flushes subnormals.
#endif
    std::vector<float> result = sums(threads);
    const volatile float tiny = 0x1p-40F;
    EXPECT_GT(1 + tiny, 1);
    return result;
  };
  for (const int threads : {1, 3})
    EXPECT_TRUE(std::async(std::launch::async, in_another_mode, threads).get() == sums(1)) << threads;
}

TEST(CpuThreads, ImpossibleCountIsRefused) {
  expect_refusal([] { normalizes({.threads = -1}, 1); }, "threads must be from 0 to 4096, but is -1");
  expect_refusal([] { normalizes({.threads = 1 << 20}, 64); },
                 "threads must be from 0 to 4096, but is 1048576");
}

}  // namespace
