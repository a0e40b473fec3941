#include "../shipped_ops.h"

// Sizes that no memory holds. Each is refused at once, and the next call works.

namespace {

constexpr int64_t kHuge = int64_t{1} << 40;

void expect_a_call_to_work(Trial& trial) {
  const auto sums = trial.in_place<float>({3}, {1, 2, 3});
  trial.run([&](auto stream) { lf::cumsum(stream, {sums, sums}); });
  trial.expect_equal(sums, {1, 3, 6});
}

LANEFUSE_TEST(Limits, SizesThatOverflow) {
  run_alone(backend, [](Trial& trial) {
    const auto one = untouchable<bf16>(trial, {1, 1});
    expect_refusal([&] { (void)one.broadcast_to({kHuge, kHuge}); }, "has more than 2^56 elements");
    trial.run([](auto stream) {
      using Page = std::array<char, 4096>;
      expect_refusal([&] { lf::Buffer<Page>(stream, {int64_t{1} << 52}); },
                     "Buffer: shape [4503599627370496] of 4096-byte elements has more than 2^64 bytes");
    });

    const lf::Dims pairs{int64_t{1} << 28, 8};
    const auto ids = untouchable<int32_t>(trial, {1, 1}).broadcast_to(pairs);
    const auto weights = untouchable<float>(trial, {1, 1}).broadcast_to(pairs);
    const auto hidden = one.broadcast_to({pairs[0], 1});
    const auto as_it_is = [](auto& /*args*/) {};
    expect_op_refusal(trial, lf::MoePermuteNopadArgs{hidden, ids, 4}, as_it_is,
                      "moe_permute_nopad: topk_ids must have fewer than 2^31 entries");
    expect_op_refusal(trial,
                      lf::FusedExpertsArgs{hidden, weights, ids, one.broadcast_to({4, 2, 1}),
                                           one.broadcast_to({4, 1, 1}), hidden},
                      as_it_is, "2^30");
    expect_a_call_to_work(trial);
  });
}

LANEFUSE_TEST(Limits, AnAllocationThatFails) {
  run_alone(backend, [](Trial& trial) {
    trial.run([](auto stream) {
      EXPECT_THAT([&] { lf::Buffer<float>(stream, {int64_t{1} << 55}); },
                  testing::Throws<std::exception>(testing::Property(
                      &std::exception::what, testing::HasSubstr("144115188075855872 bytes"))));
    });
    expect_a_call_to_work(trial);
  });
}

LANEFUSE_TEST(Limits, ScratchOneByteShort) {
  run_alone(backend, [](Trial& trial) {
    const auto expect_refused = [&](auto args) {
      const size_t bytes = scratch_bytes(args);
      expect_op_refusal(
          trial, args, [&](auto& short_of_it) { short_of_it.scratch = trial.scratch(bytes - 1); },
          lf::detail::join(": scratch must have at least ", bytes, " bytes, but has ", bytes - 1));
    };
    const auto floats = [&](const lf::Dims& shape) { return untouchable<float>(trial, shape); };
    const auto ints = [&](const lf::Dims& shape) { return untouchable<int32_t>(trial, shape); };
    const auto x = floats({600, 4});
    const auto ids = trial.input({600, 2}, std::vector<int32_t>(1200));
    expect_refused(lf::CumsumArgs{x, x, 0});
    expect_refused(lf::CumprodArgs{x, x, 0});
    expect_refused(lf::MoePermuteNopadArgs{x, ids, 2, floats({1200, 4}), ints({2}), ints({2}),
                                           untouchable<int64_t>(trial, {3}), ints({1200})});
    expect_refused(lf::FusedExpertsArgs{x, floats({600, 2}), ids, floats({2, 2, 4}), floats({2, 4, 1}), x});
    expect_refused(lf::FusedMoeArgs{x, floats({600, 2}), floats({2, 2, 4}), floats({2, 4, 1}), x, 1});
    expect_a_call_to_work(trial);
  });
}

}  // namespace
