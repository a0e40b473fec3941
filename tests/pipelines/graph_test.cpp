#include "../cuda_support.h"
#include "support.h"

namespace {

TEST_F(CudaStream, ACircularTensorMovesOnWithEachReplay) {
  const lf::Buffer<float> frame(stream, {1});
  lf::CircularTensor<float> tensor(stream, {3, 1});
  const auto graph =
      captured(stream, [&] { Composed<lf::CudaStream>::push(stream, TF::ENABLED, tensor, frame); });
  for (const float value : {1.0F, 2.0F, 3.0F, 4.0F}) {
    const lf::Buffer<float> next(stream, {1}, std::array{value});
    upload(frame, next);
    ASSERT_EQ(cudaGraphLaunch(graph.get(), stream.handle), cudaSuccess);
    stream.synchronize();
  }
  EXPECT_THAT(tensor.frames().to_vector(stream), testing::ElementsAre(8, 6, 4));
}

// A resize prefetches before the kernel ahead of it has finished.
TEST_F(CudaStream, ResizesFollowEachOtherInAGraph) {
  const std::vector<float> values = random_values<float>(int64_t{600} * 800);
  const auto after_round_trips = [&](bool in_a_graph) {
    const lf::Buffer<float> large(stream, {600, 800}, values);
    const lf::Buffer<float> small(stream, {590, 796});
    const auto round_trips = [&] {
      for (int pass = 0; pass < 16; ++pass) {
        Geometry<lf::CudaStream, float>::bilinear(stream, TF::ENABLED, pass % 2 == 0 ? large : small,
                                                  pass % 2 == 0 ? small : large);
        if (!in_a_graph) stream.synchronize();
      }
    };
    if (in_a_graph) {
      const auto graph = captured(stream, round_trips);
      EXPECT_EQ(cudaGraphLaunch(graph.get(), stream.handle), cudaSuccess);
      return large.to_vector(stream);
    }
    round_trips();
    return large.to_vector(stream);
  };
  EXPECT_TRUE(after_round_trips(true) == after_round_trips(false));
}

}  // namespace
