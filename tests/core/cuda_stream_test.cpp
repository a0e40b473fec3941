#include <atomic>
#include <thread>

#include <cuda.h>
#include <dlfcn.h>

#include <lanefuse/backends/cuda/runtime/runtime.h>
#include <lanefuse/ops/moe/fused_moe.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "../cuda_support.h"
#include "occupy.h"

namespace {

/// top-k, permute and unpermute, and beside them a whole layer, with their buffers.
class Routing {
 public:
  Routing(lf::CudaStream stream, int64_t tokens, unsigned seed)
      : logits(stream, {tokens, 64}, random_values<float>(tokens * 64, seed)),
        rows(stream, {tokens * 8, 32}),
        stream_(stream),
        hidden_(stream, {tokens, 32}, random_values<float>(tokens * 32)),
        weights_(stream, {tokens, 8}),
        out_(stream, {tokens, 32}),
        ids_(stream, {tokens, 8}),
        offsets_(stream, {64}),
        sizes_(stream, {64}),
        fwd_idx_(stream, {tokens * 8}),
        bounds_(stream, {65}),
        tokens_(stream, {tokens, 32}, random_values<bf16>(tokens * 32)),
        gate_up_(stream, {64, 32, 32}, random_values<bf16>(64L * 32 * 32, 2)),
        down_(stream, {64, 32, 16}, random_values<bf16>(64L * 32 * 16, 3)),
        layer_out_(stream, {tokens, 32}),
        layer_{tokens_, logits, gate_up_, down_, layer_out_, 8},
        layer_scratch_(lf::make_scratch(stream, layer_)),
        permute_{hidden_, ids_, 64, rows, offsets_, sizes_, bounds_, fwd_idx_},
        scratch_(lf::make_scratch(stream, permute_)) {
    permute_.scratch = scratch_;
    layer_.scratch = layer_scratch_;
  }

  void run() const {
    lf::fused_topk(stream_, {logits, weights_, ids_, 8});
    lf::moe_permute_nopad(stream_, permute_);
    lf::moe_unpermute(stream_, {rows, fwd_idx_, weights_, out_});
    lf::fused_moe(stream_, layer_);
  }
  [[nodiscard]] auto results() const {
    return std::tuple(rows.to_vector(stream_), out_.to_vector(stream_), layer_result());
  }
  [[nodiscard]] Values layer_result() const { return to_doubles(layer_out_.to_vector(stream_)); }

  lf::Buffer<float> logits, rows;

 private:
  lf::CudaStream stream_;
  lf::Buffer<float> hidden_, weights_, out_;
  lf::Buffer<int32_t> ids_, offsets_, sizes_, fwd_idx_;
  lf::Buffer<int64_t> bounds_;
  lf::Buffer<bf16> tokens_, gate_up_, down_, layer_out_;
  lf::FusedMoeArgs layer_;
  lf::Buffer<std::byte> layer_scratch_;
  lf::MoePermuteNopadArgs permute_;
  lf::Buffer<std::byte> scratch_;
};

TEST_F(CudaStream, RoutingAndMoeReplayInAGraphWithNewLogits) {
  for (const int64_t tokens : {4, 600, 1500}) {
    const Routing replayed(stream, tokens, 1);
    const Routing eager(stream, tokens, 2);
    const Routing large(stream, 4096, 3);
    const auto graph = captured(stream, [&] { replayed.run(); });
    ASSERT_EQ(cudaGraphLaunch(graph.get(), stream.handle), cudaSuccess);
    large.run();
    eager.run();
    EXPECT_FALSE(replayed.results() == eager.results());
    EXPECT_FALSE(replayed.layer_result() == eager.layer_result());
    upload(replayed.logits, eager.logits);
    ASSERT_EQ(cudaGraphLaunch(graph.get(), stream.handle), cudaSuccess);
    EXPECT_TRUE(replayed.results() == eager.results());
  }
}

TEST_F(CudaStream, DependentScansShareScratchInAGraph) {
  constexpr int64_t kLength = 1 << 21;
  std::vector<int32_t> values = random_values<int32_t>(kLength, 1, 100);
  const lf::Buffer<int32_t> x(stream, {kLength}, values);
  lf::CumsumArgs args{x, x};
  const auto scratch = lf::make_scratch(stream, args);
  args.scratch = scratch;
  const auto graph = captured(stream, [&] {
    for (int call = 0; call < 5; ++call) lf::cumsum(stream, args);
  });
  for (int replay = 0; replay < 4; ++replay)
    ASSERT_EQ(cudaGraphLaunch(graph.get(), stream.handle), cudaSuccess);
  const auto wrapping_sum = [](uint32_t a, uint32_t b) { return a + b; };
  for (int call = 0; call < 20; ++call)
    std::partial_sum(values.begin(), values.end(), values.begin(), wrapping_sum);
  EXPECT_TRUE(x.to_vector(stream) == values);
}

TEST_F(CudaStream, WorkQueuesBehindTheCallersWithoutWaitingForIt) {
  const lf::Buffer<float> x(stream, {4}, std::vector<float>(4));
  const lf::Buffer<float> pattern(stream, {4}, std::vector<float>{1, 2, 3, 4});
  const lf::Buffer<float> y(stream, {4});
  const auto run = [&] {
    lf::rms_norm(stream, {.x = x, .out = y});
    lf::cumsum(stream, {x, x});
  };
  run();  // Loading a kernel may wait for the device, so that comes first.
  std::atomic<bool> call_returned = false;
  const auto hold = [](void* flag) {
    while (!*static_cast<std::atomic<bool>*>(flag)) std::this_thread::yield();
  };
  ASSERT_EQ(cudaLaunchHostFunc(stream.handle, hold, &call_returned), cudaSuccess);
  upload(x, pattern);
  run();
  call_returned = true;
  EXPECT_THAT(y.to_vector(stream),
              testing::Pointwise(testing::FloatNear(1e-6F), {0.365148F, 0.730297F, 1.095445F, 1.460593F}));
  EXPECT_THAT(x.to_vector(stream), testing::ElementsAre(1, 3, 6, 10));
}

TEST_F(CudaStream, ScansFinishWhileOtherKernelsHoldTheGpu) {
  constexpr int64_t kLength = 1 << 22;
  const lf::Buffer<int32_t> ones(stream, {kLength / 8, 8}, std::vector<int32_t>(kLength, 1));
  const std::array sums{lf::Buffer<int32_t>(stream, {kLength}), lf::Buffer<int32_t>(stream, ones.shape())};
  std::array scans{lf::CumsumArgs{lf::View(ones.data(), {kLength}, ones.device()), sums[0]},
                   lf::CumsumArgs{ones, sums[1], 0}};
  const std::array scratch{lf::make_scratch(stream, scans[0]), lf::make_scratch(stream, scans[1])};
  for (const size_t i : {0, 1}) {
    scans[i].scratch = scratch[i];
    lf::cumsum(stream, scans[i]);  // Loads the kernels, which may wait for the device.
    scans[i].exclusive = true;
  }
  stream.synchronize();

  int* pinned = nullptr;
  ASSERT_EQ(cudaMallocHost(reinterpret_cast<void**>(&pinned), 1024 * sizeof(int)), cudaSuccess);
  const std::unique_ptr<int, cudaError_t (*)(void*)> owner(pinned, cudaFreeHost);
  std::fill_n(pinned, 1024, 0);
  volatile int* const flags = pinned;
  const lf::CudaStream other{cudaStreamPerThread};
  const int blocks = occupy_all_but_one_sm(other, flags);
  while (std::count(flags + 1, flags + 1 + blocks, 1) < blocks) std::this_thread::yield();
  for (const lf::CumsumArgs& scan : scans) lf::cumsum(stream, scan);
  stream.synchronize();
  EXPECT_EQ(cudaStreamQuery(other.handle), cudaErrorNotReady);
  flags[0] = 1;
  other.synchronize();
  EXPECT_EQ(sums[0].to_vector(stream).back(), kLength - 1);
  EXPECT_EQ(sums[1].to_vector(stream).back(), kLength / 8 - 1);
}

TEST_F(CudaStream, AThreadWithoutAContextIsLeftWithoutOne) {
  auto* const current_context = reinterpret_cast<decltype(&cuCtxGetCurrent)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxGetCurrent"));
  const Routing here(stream, 600, 1);
  here.run();
  std::thread([&] {
    {
      const Routing there(stream, 600, 1);
      there.run();
      EXPECT_TRUE(there.results() == here.results());
    }
    CUcontext context = nullptr;
    EXPECT_EQ(current_context(&context), CUDA_SUCCESS);
    EXPECT_EQ(context, nullptr);
  }).join();
}

TEST_F(CudaStream, LargeGemmsAndClustersLaunchAfterADeviceReset) {
  const auto results = [] {
    const lf::CudaStream own;
    const Routing routing(own, 600, 1);
    routing.run();
    const lf::Buffer<float> row(own, {65'536}, random_values<float>(65'536));
    lf::rms_norm(own, {.x = row, .out = row});
    return std::pair(routing.results(), row.to_vector(own));
  };
  const auto before = results();
  ASSERT_EQ(cudaStreamDestroy(std::exchange(stream.handle, nullptr)), cudaSuccess);
  ASSERT_EQ(cudaDeviceReset(), cudaSuccess);
  EXPECT_TRUE(results() == before);
}

TEST_F(CudaStream, HostPointerIsRefused) {
  std::vector<float> on_host(8);
  const lf::Buffer<float> out(stream, {8});
  expect_refusal([&] { lf::cumsum(stream, {lf::View(on_host.data(), {8}), out}); },
                 "x is on cpu, but the stream is on cuda:0");
  expect_refusal([&] { lf::cumsum(stream, {lf::View(on_host.data(), {8}, stream.device()), out}); },
                 "is not memory of that device");
}

TEST_F(CudaStream, ErrorsAreReportedAndTheNextCallWorks) {
  const auto fails_with = [](const char* text) {
    return testing::ThrowsMessage<lf::CudaError>(testing::HasSubstr(text));
  };
  EXPECT_THAT([&] { lf::Buffer<float>(stream, {int64_t{1} << 45}); },
              fails_with("cudaErrorMemoryAllocation"));
  EXPECT_THAT([&] { (lf::CudaStream{nullptr, 999}).synchronize(); }, fails_with("cudaErrorInvalidDevice"));
  const lf::Buffer<float> x(stream, {2}, std::vector<float>{1, 2});
  lf::cumsum(stream, {x, x});
  EXPECT_THAT(x.to_vector(stream), testing::ElementsAre(1, 3));
}

TEST(ClusterCap, IsAPowerOfTwo) {
  setenv("LANEFUSE_CUDA_CLUSTER", "2", 1);
  EXPECT_EQ(lf::detail::cuda::allowed_cluster(), 2);
  setenv("LANEFUSE_CUDA_CLUSTER", "3", 1);
  expect_refusal(lf::detail::cuda::allowed_cluster,
                 "LANEFUSE_CUDA_CLUSTER must be 1, 2, 4, 8 or 16, but is \"3\"");
  unsetenv("LANEFUSE_CUDA_CLUSTER");
}

}  // namespace
