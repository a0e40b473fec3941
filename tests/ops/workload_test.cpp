#include "../../fixtures/case.h"
#include "../support.h"

namespace {

/// Each of a family's named workloads, in the first of its dtypes.
void check_family(Backend backend, const std::string& family) {
  using First = std::variant_alternative_t<0, fixtures::BuiltStream>;
  using Last =
      std::variant_alternative_t<std::variant_size_v<fixtures::BuiltStream> - 1, fixtures::BuiltStream>;
  const fixtures::BuiltStream first = First{};
  const fixtures::BuiltStream tested = backend == Backend::kCpu ? first : Last{};
  std::string previous;
  int checked = 0;
  for (const fixtures::Workload& workload : fixtures::workloads()) {
    if (workload.family != family ||
        std::exchange(previous, workload.op + workload.name) == workload.op + workload.name)
      continue;
    const fixtures::Problem problem = fixtures::case_for(workload).make_problem();
    const auto output_on = [&](fixtures::BuiltStream stream) {
      const fixtures::Call call = problem.make_call(stream);
      call.run();
      return call.output();
    };
    const Values output = output_on(tested);
    if (problem.error) {
      EXPECT_LE(problem.error(output), 1) << workload.label();
    }
    if (tested.index() != first.index()) {
      EXPECT_TRUE(output == output_on(first)) << workload.label() << " differs between the backends";
    }
    ++checked;
  }
  EXPECT_GT(checked, 0);
}

LANEFUSE_TEST(NamedWorkloads, Norms) { check_family(backend, "norm"); }
LANEFUSE_TEST(NamedWorkloads, Scans) { check_family(backend, "scan"); }

}  // namespace
