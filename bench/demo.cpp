#include <cstdio>
#include <iomanip>
#include <numeric>

#include <lanefuse/core/execution_model/gemm/tensor_core.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "cases.h"
#include "timing.h"

// What `./dev run` shows: three pipelines and a whole MoE layer on each backend, checked and then timed.

namespace bench {
namespace {

constexpr int kLaps = 13;

std::vector<Case> pipelines() {
  const auto norm = [](const char* name, const char* dtype) {
    return drawn_case<lf::FusedAddRmsNormArgs>(find_workload({"fused_add_rms_norm", name, dtype}));
  };
  const auto scan = [](const char* dtype) {
    return drawn_case<lf::CumsumArgs>(find_workload({"cumsum/prefill", dtype}));
  };
  const auto routing = [](const char* tokens) {
    return routing_case(find_workload({"fused_topk/deepseek-v3", tokens}),
                        find_workload({"moe_permute_nopad/deepseek-v3", tokens}));
  };
  const auto layer = [](const char* tokens) {
    return moe_layer_case(find_workload({"fused_moe/qwen3-30b-a3b/", tokens, "bf16"}));
  };
  return {norm("-8b-decode", "bf16"),
          norm("-8b-prefill", "f32"),
          norm("-8b-prefill", "bf16"),
          norm("-70b-prefill", "bf16"),
          scan("f32"),
          scan("bf16"),
          routing("T=32/"),
          routing("T=512/"),
          layer("T=1/"),
          layer("T=128/")};
}

/// What the table says of two backends' outputs, and whether they are as alike as they must be.
std::pair<std::string, bool> likeness(const std::vector<double>& a, const std::vector<double>& b) {
  const size_t differing = std::inner_product(
      a.begin(), a.end(), b.begin(), size_t{0}, std::plus<>(),
      [](double x, double y) { return std::bit_cast<uint64_t>(x) != std::bit_cast<uint64_t>(y); });
  return {differing == 0 ? "same bits" : lf::detail::join(differing, " differ"), differing == 0};
}

/// The CPU was timed with its native products. These are the outputs when it matches the GPU.
std::vector<std::vector<double>> matched_outputs([[maybe_unused]] const Case& one) {
  std::vector<std::vector<double>> outputs;
#if LANEFUSE_HAS_CPU && LANEFUSE_HAS_CUDA
  const Problem problem = one.make_problem();
  const lf::CudaStream gpu;
  for (const BuiltStream stream :
       {BuiltStream(lf::CpuStream{.matching = lf::detail::matching_of(gpu)}), BuiltStream(gpu)}) {
    const Call call = problem.make_call(stream);
    call.run();
    outputs.push_back(call.output());
  }
#endif
  return outputs;
}

/// Prints a line for each backend, and returns whether all were accurate and alike.
bool report(const Case& one, const std::vector<BuiltStream>& streams) {
  const Problem problem = one.make_problem();
  std::vector<std::vector<double>> outputs;
  std::vector<Timing> timings;
  for (const BuiltStream stream : streams) {
    Race race(problem, one.bytes, stream);
    outputs.push_back(race.output());
    for (int lap = 0; lap < kLaps; ++lap) {
      race.run_op();
      race.run_copies();
    }
    timings.push_back(race.result());
  }
  const auto compared = streams.size() > 1 && problem.has_products ? matched_outputs(one) : outputs;
  auto [difference, passed] =
      streams.size() == 1 ? std::pair<std::string, bool>("-", true) : likeness(compared[0], compared[1]);
  for (size_t i = 0; i < streams.size(); ++i) {
    const double error = problem.error(outputs[i]);
    const auto [microseconds, copy] = timings[i];
    const std::string backend = backend_name(streams[i]) + " " + hardware_name(streams[i]);
    const double rate = static_cast<double>(one.flops) / microseconds / 1e6;
    const std::string teraflops = problem.has_products ? lf::detail::join(std::setprecision(3), rate) : "-";
    std::printf("%-66s %-27s %7.3f %10s %9.2f %7.1f %7.2f %8s\n", one.name.c_str(), backend.c_str(), error,
                difference.c_str(), microseconds, static_cast<double>(one.bytes) / microseconds / 1e3,
                microseconds / copy, teraflops.c_str());
    passed = passed && error <= 1;
  }
  std::fflush(stdout);
  return passed;
}

}  // namespace
}  // namespace bench

int main() try {
  const auto streams = bench::available_streams();
  if (streams.empty())
    throw std::runtime_error("This build has only the CUDA backend, and no GPU was found.");
  std::printf("%-66s %-27s %7s %10s %9s %7s %7s %8s\n", "pipeline", "backend", "error", "CPU-GPU", "time, us",
              "GB/s", "vs copy", "TFLOP/s");
  bool passed = true;
  for (const bench::Case& one : bench::pipelines()) passed = bench::report(one, streams) && passed;
  std::printf(
      "\nerror: the worst against float64, as a share of the allowed bound; up to 1 passes.\n"
      "CPU-GPU: their outputs; with matrix products, when the CPU is set to match the GPU.\n");
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
