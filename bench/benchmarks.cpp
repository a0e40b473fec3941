#include <benchmark/benchmark.h>

#include "cases.h"
#include "timing.h"

namespace bench {
namespace {

std::vector<Case> all_cases() {
  std::vector<Case> cases = pipeline_cases();
  for (const Workload& workload : workloads()) {
    if (workload.family != "image") cases.push_back(case_for(workload));  // That is among the pipelines.
  }
  std::ranges::move(user_cases(), std::back_inserter(cases));
  std::ranges::move(example_cases(), std::back_inserter(cases));
  std::ranges::move(equal_bits_cases(), std::back_inserter(cases));
  return cases;
}

/// Google Benchmark calls a benchmark several times while it settles on a length; its buffers are made once.
Race& race_for(const std::string& name, const Case& one, BuiltStream stream) {
  // Never destroyed, as the CUDA runtime may be gone by then.
  static auto& current = *new std::pair<std::string, std::unique_ptr<Race>>();
  if (current.first != name) {
    current.second.reset();  // Two at once might not fit.
    const Problem problem = one.make_problem();
    current.second = std::make_unique<Race>(problem, one.bytes, stream);
    const std::vector<double> output = current.second->output();
    if (problem.error && problem.error(output) > 1) throw std::runtime_error(name + " gives wrong results");
    for (const auto& make_twin : problem.twins) {
      const Call twin = make_twin(stream);
      twin.run();
      if (twin.output() != output) throw std::runtime_error(name + " disagrees with another variant");
    }
    current.first = name;
  }
  return *current.second;
}

void measure(benchmark::State& state, const std::string& name, const Case& one, BuiltStream stream) {
  Race& race = race_for(name, one, stream);
  while (state.KeepRunningBatch(race.calls_per_lap())) {
    race.run_op();
    state.PauseTiming();
    race.run_copies();
    state.ResumeTiming();
  }
  const Timing timing = race.result();
  state.counters["us"] = timing.microseconds;
  state.counters["copy_us"] = timing.copy_microseconds;
  state.counters["vs_copy"] = timing.microseconds / timing.copy_microseconds;
  state.counters["bytes_per_second"] = static_cast<double>(one.bytes) / timing.microseconds * 1e6;
  // Also where it is 0, as the CSV reporter aborts unless all runs have the same counters.
  state.counters["flops_per_second"] = static_cast<double>(one.flops) / timing.microseconds * 1e6;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  const std::vector<bench::Case> cases = bench::all_cases();
  for (const bench::BuiltStream stream : bench::available_streams()) {
    benchmark::AddCustomContext(bench::backend_name(stream), bench::hardware_name(stream));
    for (const bench::Case& one : cases) {
      if (one.gpu_only && bench::backend_name(stream) == "cpu") continue;
      const std::string name = one.name + "/" + bench::backend_name(stream);
      benchmark::RegisterBenchmark(name.c_str(), [=](benchmark::State& state) {
        bench::measure(state, name, one, stream);
      })->Unit(benchmark::kMicrosecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
