#include "../../bench/timing.h"
#include "../support.h"

namespace {

/// Each of a family's named workloads, in the first of its dtypes.
void check_family(Backend backend, const std::string& family) {
  const auto streams = bench::available_streams();
  const bench::BuiltStream tested = backend == Backend::kCpu ? streams.front() : streams.back();
  std::string previous;
  int checked = 0;
  for (const bench::Workload& workload : bench::workloads()) {
    if (workload.family != family ||
        std::exchange(previous, workload.op + workload.name) == workload.op + workload.name)
      continue;
    const bench::Problem problem = bench::case_for(workload).make_problem();
    const auto output_on = [&](bench::BuiltStream stream) {
      const bench::Call call = problem.make_call(stream);
      call.run();
      return call.output();
    };
    const Values output = output_on(tested);
    EXPECT_LE(problem.error(output), 1) << workload.label();
    if (tested.index() != streams.front().index()) {
      EXPECT_TRUE(output == output_on(streams.front()))
          << workload.label() << " differs between the backends";
    }
    ++checked;
  }
  EXPECT_GT(checked, 0);
}

LANEFUSE_TEST(NamedWorkloads, Norms) { check_family(backend, "norm"); }
LANEFUSE_TEST(NamedWorkloads, Scans) { check_family(backend, "scan"); }

}  // namespace
