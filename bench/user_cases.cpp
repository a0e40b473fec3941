#include "../examples/custom_op/my_ops.h"
#include "cases.h"

namespace bench {

std::vector<Case> user_cases() {
  std::vector<Case> cases;
  for (Workload workload : workloads()) {
    if (workload.op != "softmax" || workload.dtype != lf::DType::bf16) continue;
    workload.family = "custom_op";
    cases.push_back(drawn_case(workload, [](BuiltStream on, const Views& views) {
      return [on, x = views("x").as<lf::bf16>(), y = views("out").as<lf::bf16>()] {
        std::visit([&](auto stream) { ::softmax(stream, x, 1.0F, y); }, on);
      };
    }));
  }
  return cases;
}

}  // namespace bench
