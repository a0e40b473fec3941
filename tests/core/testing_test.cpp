#include "../support.h"

// The helper that all other tests lean on must itself be able to fail.

namespace {

class Testing : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  }
};

void expect_mismatch(const std::function<void(Trial&)>& body, const char* text) {
  EXPECT_THAT([&] { compare(Backend::kCpu, body); },
              testing::ThrowsMessage<lf::testing::Mismatch>(testing::HasSubstr(text)));
}

TEST_F(Testing, ZerosAndUnwrittenOutputsFailTheBound) {
  for_each_float_type([]<class T>(T) {
    expect_mismatch(
        [](Trial& trial) { trial.expect_close(trial.in_place({2}, as<T>({0, 0})), {1e-3, 2e-3}); },
        "should be");
    expect_mismatch([](Trial& trial) { trial.expect_close(trial.output<T>({2}), {0, 0}); }, "nan");
    expect_mismatch(
        [](Trial& trial) { trial.expect_close_after_gemm(trial.in_place({2}, as<T>({0, 0})), {1, 2}); },
        "the error in row 0");
    expect_mismatch([](Trial& trial) { trial.expect_close_after_gemm(trial.output<T>({2}), {0, 0}); },
                    "inf times the bound");
  });
}

TEST_F(Testing, GemmBoundIsTheContracts) {
  const auto error = []<class T>(T, double off) {
    return lf::detail::worst_gemm_error<T>(Values{0, 0, 3 + off, 4}, Values{0, 0, 3, 4}, 2).over_bound;
  };
  EXPECT_NEAR(error(bf16{}, 5 * 1.5e-2), 1, 1e-9);
  EXPECT_NEAR(error(fp16{}, 5 * 2e-3), 1, 1e-9);
  EXPECT_NEAR(error(float{}, 5 * 2e-5), 1, 1e-9);
  EXPECT_GT(lf::detail::worst_gemm_error<bf16>(Values{1e-30}, Values{0}, 1).over_bound, 1);
}

TEST_F(Testing, BoundIsTheContracts) {
  const auto error = [](double got) {
    return lf::detail::worst_error<bf16>(Values{got, 100, 0}, Values{1, 100, 0}, 3).over_bound;
  };
  EXPECT_NEAR(error(1 + 0x1p-7 + 2e-3), 1, 1e-9);
  EXPECT_EQ(error(1), 0);
  EXPECT_GT(error(reference::kInfinity), 1);
  EXPECT_GT(lf::detail::worst_error<int32_t>(Values{1e9 + 1}, Values{1e9}, 1).over_bound, 1);
}

TEST_F(Testing, StrayWritesFail) {
  if (std::getenv("LANEFUSE_TEST_UNGUARDED") != nullptr) GTEST_SKIP() << "arrays have no guard behind them";
  expect_mismatch([](Trial& trial) { trial.output<float>({4}).data()[4] = 0; }, "byte 16 of array 1");
  expect_mismatch([](Trial& trial) { trial.output<float>({2, 2}, {.row_padding = 1}).data()[2] = 0; },
                  "no output element");
  expect_mismatch([](Trial& trial) { *untouchable<float>(trial, {4}).data() = 0; }, "no output element");
}

TEST_F(Testing, AFingerprintShowsOneBitButNoNansPayload) {
  const auto fingerprint_of = [](float given, uint32_t written) {
    lf::detail::Fingerprint result;
    lf::detail::Fingerprint* const outer = std::exchange(lf::detail::fingerprint, &result);
    compare(Backend::kCpu, [&](Trial& trial) {
      trial.in_place<float>({2}, {1, given})[{1}] = std::bit_cast<float>(written);
    });
    lf::detail::fingerprint = outer;
    return result;
  };
  EXPECT_EQ(fingerprint_of(2, 0).inputs, fingerprint_of(2, 0x80000000).inputs);
  EXPECT_NE(fingerprint_of(2, 0).outputs, fingerprint_of(2, 0x80000000).outputs);
  EXPECT_NE(fingerprint_of(2, 0).inputs, fingerprint_of(3, 0).inputs);
  EXPECT_EQ(fingerprint_of(2, 0x7fc00000), fingerprint_of(2, 0xffc00001));
}

TEST_F(Testing, OneDifferentBitFails) {
  const auto body = [](Trial& trial) {
    const auto out = trial.output<float>({1});
    trial.run([&](auto /*stream*/, TF fusion) { *out.data() = fusion == TF::ENABLED ? 0.0F : -0.0F; });
  };
  expect_mismatch(body, "cpu and cpu with TF::DISABLED differ in element 0");
}

}  // namespace
