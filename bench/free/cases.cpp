#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/norm/silu_and_mul.h>
#include <lanefuse/ops/norm/softmax.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "../cases.h"
#include "twins.h"

namespace bench {
namespace {

/// The op's first workload, which is in bf16, with rows of the twins' width.
Workload resized(const std::string& op, int64_t rows) {
  Workload workload = find_workload({"/" + op + "/"});
  workload.bytes = workload.flops = 0;
  for (Array& array : workload.arrays) {
    const int64_t width = array.shape.end()[-1] / workload.sizes.at("N") * kTwinWidth;
    if (array.shape.rank() == 1) continue;
    array.shape = {rows, width};
    workload.bytes += rows * width * 2;
  }
  workload.family = "bits";
  workload.sizes = {{"M", rows}, {"N", kTwinWidth}};
  return workload;
}

template <class Args>
void add_pair(std::vector<Case>& cases, Twin twin) {
  // The CPU streams the stores of the larger size past its cache, which its twins don't.
  for (const int64_t rows : {256, 2048}) {
    Workload workload = resized(lf::detail::name_of(Args{}), rows);
    workload.name = "equal";
    cases.push_back(drawn_case<Args>(workload));
    workload.name = "free";
    cases.push_back(drawn_case(workload, [=](BuiltStream on, const Views& views) {
      const TwinRows all{views("x").as<lf::bf16>().data(),
                         static_cast<const lf::bf16*>(views("weight").data()),
                         views("out").as<lf::bf16>().data(), rows};
      return [=] { std::visit([&](auto stream) { run_twin(stream, twin, all); }, on); };
    }));
  }
}

}  // namespace

std::vector<Case> equal_bits_cases() {
  std::vector<Case> cases;
  add_pair<lf::RmsNormArgs>(cases, Twin::kRmsNorm);
  add_pair<lf::SoftmaxArgs>(cases, Twin::kSoftmax);
  add_pair<lf::SiluAndMulArgs>(cases, Twin::kSiluAndMul);
  add_pair<lf::CumsumArgs>(cases, Twin::kCumsum);
  return cases;
}

}  // namespace bench
