#include <lanefuse/backends/cuda/runtime/runtime.h>

#include "timing.h"

namespace bench {
namespace {

using lf::detail::cuda::check;

std::shared_ptr<CUevent_st> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating an event");
  return {event, cudaEventDestroy};
}

std::shared_ptr<CUgraphExec_st> capture(lf::CudaStream stream, const Calls& calls) {
  check(cudaStreamBeginCapture(stream.handle, cudaStreamCaptureModeGlobal), "starting a capture");
  for (const auto& call : calls) call();
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream.handle, &graph), "ending a capture");
  const std::shared_ptr<CUgraph_st> owner(graph, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiating a graph");
  return {executable, cudaGraphExecDestroy};
}

}  // namespace

lf::CudaStream capturable_stream() { return {cudaStreamPerThread}; }

Stopwatch make_stopwatch(lf::CudaStream stream, const Calls& calls) {
  // `calls` is held for its buffers.
  return [stream, calls, graph = capture(stream, calls), start = make_event(), end = make_event()] {
    check(cudaEventRecord(start.get(), stream.handle), "recording an event");
    check(cudaGraphLaunch(graph.get(), stream.handle), "launching a graph");
    check(cudaEventRecord(end.get(), stream.handle), "recording an event");
    stream.synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "reading a time");
    return 1e3 * milliseconds / static_cast<double>(calls.size());
  };
}

void clone(lf::CudaStream stream, float* to, const float* from, int64_t count) {
  check(cudaMemcpyAsync(to, from, count * sizeof(float), cudaMemcpyDeviceToDevice, stream.handle), "copying");
}

}  // namespace bench
