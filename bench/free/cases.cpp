#include "../case.h"
#include "twins.h"

namespace bench {
namespace {

constexpr NormOp<lf::CumsumArgs> kCumsum{
    {"cumsum", [](const reference::Values& x, size_t width) { return reference::scan(x, width); }},
    [](const NormViews& views) { return lf::CumsumArgs{views.x, views.out}; }};

template <const auto& kOp>
void add_pair(std::vector<Case>& cases, Twin twin) {
  // The CPU streams the stores of the larger size past its cache, which its twins don't.
  for (const int64_t rows : {256, 2048}) {
    const int64_t bytes = (kOp.traits.gated ? 3 : 2) * rows * kTwinWidth * 2;
    Workload workload{"bits", kOp.traits.name, "equal", lf::DType::bf16, {{"M", rows}, {"N", kTwinWidth}},
                      {},     bytes,           0};
    cases.push_back(norm_case<kOp>(workload));
    workload.name = "free";
    cases.push_back(norm_case(workload, kOp.traits, [=](BuiltStream on, const NormViews& views) {
      const TwinRows all{views.x.as<lf::bf16>().data(),
                         static_cast<const lf::bf16*>(views.parameters[0].data()),
                         views.out.as<lf::bf16>().data(), rows};
      return [=] { std::visit([&](auto stream) { run_twin(stream, twin, all); }, on); };
    }));
  }
}

}  // namespace

std::vector<Case> equal_bits_cases() {
  std::vector<Case> cases;
  add_pair<norms::kRms>(cases, Twin::kRmsNorm);
  add_pair<norms::kSoftmax>(cases, Twin::kSoftmax);
  add_pair<norms::kSilu>(cases, Twin::kSiluAndMul);
  add_pair<kCumsum>(cases, Twin::kCumsum);
  return cases;
}

}  // namespace bench
