#include <cstdio>
#include <numeric>

#include "timing.h"

// What `./dev run` shows: the three pipelines on each backend, checked and then timed.

namespace bench {
namespace {

constexpr int kLaps = 13;

std::vector<Case> pipelines() {
  using enum lf::DType;
  return {fused_add_rms_norm_case(1, 4096, bf16),  // Llama-3.1 8B, decode
          fused_add_rms_norm_case(2048, 4096, f32),
          fused_add_rms_norm_case(2048, 4096, bf16),  // 8B, prefill
          fused_add_rms_norm_case(2048, 8192, bf16),  // 70B
          cumsum_case(2048, 4096, f32),
          cumsum_case(2048, 4096, bf16),
          routing_case(32, 7168, bf16),  // DeepSeek-V3
          routing_case(512, 7168, bf16)};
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
    std::printf("%-42s %-27s %7.3f %10s %9.2f %7.1f %7.2f\n", one.name.c_str(), backend.c_str(), error,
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
  std::printf("%-42s %-27s %7s %10s %9s %7s %7s\n", "pipeline", "backend", "error", "CPU-GPU", "time, us",
              "GB/s", "vs copy");
  bool passed = true;
  for (const bench::Case& one : bench::pipelines()) passed = bench::report(one, streams) && passed;
  std::printf("\nerror: the worst against float64, as a share of the allowed bound; up to 1 passes.\n");
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
