#pragma once

#include <cuda_runtime_api.h>

#include "support.h"

class CudaStream : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = lf::testing::reason_to_skip(Backend::kCuda)) GTEST_SKIP() << *reason;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream.handle, cudaStreamNonBlocking), cudaSuccess);
  }
  void TearDown() override {
    if (stream.handle != nullptr) cudaStreamDestroy(stream.handle);
  }

  template <class T>
  void upload(const lf::Buffer<T>& to, const lf::Buffer<T>& from) {
    ASSERT_EQ(
        cudaMemcpyAsync(to.data(), from.data(), to.size() * sizeof(T), cudaMemcpyDefault, stream.handle),
        cudaSuccess);
  }

  lf::CudaStream stream;
};

/// Global capture mode also fails on any allocation or synchronisation.
template <class Work>
std::shared_ptr<CUgraphExec_st> captured(lf::CudaStream stream, const Work& work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  EXPECT_EQ(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeGlobal), cudaSuccess);
  work();
  EXPECT_EQ(cudaStreamEndCapture(stream.handle, &graph), cudaSuccess);
  EXPECT_EQ(cudaGraphInstantiate(&executable, graph, 0), cudaSuccess);
  cudaGraphDestroy(graph);
  return {executable, cudaGraphExecDestroy};
}
