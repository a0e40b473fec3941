#include <future>

#include <lanefuse/ops/all.h>

#include "../../fixtures/call_op.h"
#include "../support.h"

#if LANEFUSE_HAS_CUDA
#include <cuda_runtime_api.h>
#endif

namespace {

/// A norm, a scan in tiles and a whole layer, each from the one before, several times over.
Values chained_ops(auto stream, unsigned seed) {
  constexpr int64_t kTokens = 600;
  constexpr int64_t kWidth = 64;
  const auto drawn = [&](const lf::Dims& shape, float scale) {
    return lf::Buffer<bf16>(stream, shape, random_values<bf16>(count_of(shape), seed, scale));
  };
  const lf::Buffer<bf16> x = drawn({kTokens, kWidth}, 1);
  const lf::Buffer<bf16> logits = drawn({kTokens, 4}, 1);
  const lf::Buffer<bf16> gate_up = drawn({4, 32, kWidth}, 0.25F);
  const lf::Buffer<bf16> down = drawn({4, kWidth, 16}, 0.25F);
  const lf::View<bf16> flat(x.data(), {kTokens * kWidth}, x.device());
  lf::CumsumArgs scan{flat, flat};
  lf::FusedMoeArgs layer{x, logits, gate_up, down, x, 2};
  const std::array scratch{lf::make_scratch(stream, scan), lf::make_scratch(stream, layer)};
  scan.scratch = scratch[0];
  layer.scratch = scratch[1];
  for (int round = 0; round < 6; ++round) {
    lf::cumsum(stream, scan);
    lf::layer_norm(stream, {.x = x, .out = x});
    lf::fused_moe(stream, layer);
  }
  return to_doubles(x.to_vector(stream));
}

// The threads go first, so that they also race to whatever is set up on first use.
void expect_the_same_at_once(auto stream) {
  std::array<std::future<Values>, 6> results;
  for (unsigned seed = 0; seed < results.size(); ++seed)
    results[seed] = std::async(std::launch::async, [=] { return chained_ops(stream, seed); });
  for (const auto& result : results) result.wait();
  for (unsigned seed = 0; seed < results.size(); ++seed) {
    const Values alone = chained_ops(stream, seed);
    EXPECT_TRUE(results[seed].get() == alone);
    EXPECT_GT(std::ranges::max(alone), 0);
  }
}

LANEFUSE_TEST(HostThreads, EachOnItsOwnStreamGetsWhatItWouldAlone) {
#if LANEFUSE_HAS_CPU
  if (backend == Backend::kCpu) expect_the_same_at_once(lf::CpuStream{.threads = 3});
#endif
#if LANEFUSE_HAS_CUDA
  if (backend == Backend::kCuda) expect_the_same_at_once(lf::CudaStream{cudaStreamPerThread});
#endif
}

}  // namespace
