#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "../support.h"

// Holds no kernel of its own, so that it runs on any emulated CPU.

namespace {

TEST(Portable, RunsTheExpectedIsa) {
  const char* const expected = std::getenv("EXPECTED_ISA");
  ASSERT_NE(expected, nullptr) << "CTest sets EXPECTED_ISA";
  EXPECT_EQ(lf::hardware_name(lf::CpuStream{}), expected);
  compare(Backend::kCpu, [](Trial& trial) {
    const auto pattern = trial.input({64}, as<fp16>(repeated({1, 2, 3, 4}, 64)));
    const auto y = trial.output<fp16>({64});
    const auto sums = trial.in_place({64}, as<fp16>(Values(64)));
    lf::fused_add_rms_norm(lf::CpuStream{},
                           {pattern, sums, trial.input({64}, std::vector<float>(64, 1)), y, sums});
    trial.expect_close(y, repeated({0.365148, 0.730297, 1.095445, 1.460593}, 64));
    lf::cumsum(lf::CpuStream{}, {sums, sums});
    trial.expect_equal(sums.slice(0, 60, 64), {151, 153, 156, 160});
    expect_refusal([&] { lf::cumsum(lf::CpuStream{}, {sums, y, 3}); }, "dim 3 is out of range");
  });
}

TEST(Portable, ForkBeforeTheFirstOp) {
  int threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : threads)
  ++threads;
  ASSERT_EQ(threads, 3);
  const lf::CpuStream stream{.threads = 3};
  const lf::Buffer<float> x(stream, {64, 4096}, std::vector<float>(64UL * 4096, 1));
  const auto in_child = [&] {
    alarm(60);  // Ends a hang.
    lf::cumsum(stream, {x, x});
    _exit(x.to_vector(stream).back() == 4096 ? 0 : 1);
  };
  EXPECT_EXIT(in_child(), testing::ExitedWithCode(0), "");
}

}  // namespace
