#include <cstdio>
#include <numeric>

#include "timing.h"

// What `./dev run` shows: the three pipelines on each backend, checked and then timed.

namespace bench {
namespace {

constexpr int kLaps = 13;

std::vector<Case> pipelines() {
  const auto norm = [](const char* name, const char* dtype) {
    return norm_case<norms::kAddRms>(find_workload({"fused_add_rms_norm", name, dtype}));
  };
  const auto scan = [](const char* dtype) { return scan_case(find_workload({"cumsum/prefill", dtype})); };
  const auto routing = [](const char* tokens) {
    return routing_case(find_workload({"fused_topk/deepseek-v3", tokens}),
                        find_workload({"moe_permute_nopad/deepseek-v3", tokens}));
  };
  return {norm("-8b-decode", "bf16"),
          norm("-8b-prefill", "f32"),
          norm("-8b-prefill", "bf16"),
          norm("-70b-prefill", "bf16"),
          scan("f32"),
          scan("bf16"),
          routing("T=32/"),
          routing("T=512/")};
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
  const std::vector<double>& first = outputs.front();
  const size_t differing = std::inner_product(
      first.begin(), first.end(), outputs.back().begin(), size_t{0}, std::plus<>(),
      [](double a, double b) { return std::bit_cast<uint64_t>(a) != std::bit_cast<uint64_t>(b); });
  const std::string difference = streams.size() == 1 ? "-"
                                 : differing == 0    ? "same bits"
                                                     : lf::detail::join(differing, " differ");
  bool passed = differing == 0;
  for (size_t i = 0; i < streams.size(); ++i) {
    const double error = problem.error(outputs[i]);
    const auto [microseconds, copy] = timings[i];
    const std::string backend = backend_name(streams[i]) + " " + hardware_name(streams[i]);
    std::printf("%-66s %-27s %7.3f %10s %9.2f %7.1f %7.2f\n", one.name.c_str(), backend.c_str(), error,
                difference.c_str(), microseconds, static_cast<double>(one.bytes) / microseconds / 1e3,
                microseconds / copy);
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
  std::printf("%-66s %-27s %7s %10s %9s %7s %7s\n", "pipeline", "backend", "error", "CPU-GPU", "time, us",
              "GB/s", "vs copy");
  bool passed = true;
  for (const bench::Case& one : bench::pipelines()) passed = bench::report(one, streams) && passed;
  std::printf("\nerror: the worst against float64, as a share of the allowed bound; up to 1 passes.\n");
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
