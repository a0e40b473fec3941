#pragma once

#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/norm/gated_rms_norm.h>
#include <lanefuse/ops/norm/parts.h>

namespace lanefuse::detail {

struct GatedRmsNorm {
  float eps;
  bool gate_first;

  LF_FN void exec(auto& row, auto x, auto gate, auto weight, auto wide_weight, auto out) const {
    const auto gates = row.keep(row.load(gate));
    const auto opening = lanefuse::apply(Silu{}, gates);
    const auto h =
        gate_first ? row.keep(row.load(x) * opening) : row.keep(lanefuse::cast<float>(row.load(x)));
    const auto normed = over_rms(row, h, eps);
    const auto weighted = [&] { return normed * load_either(row, weight, wide_weight); };
    gate_first ? row.store(out, weighted()) : row.store(out, weighted() * opening);
  }
};

template <>
struct Definition<GatedRmsNormArgs> {
  template <TF kFusion, class T>
  static void launch(auto stream, const GatedRmsNormArgs& args) {
    const auto [weight, wide_weight] = read_as_either<T>(args.weight);
    execute_rows<kFusion>(stream, GatedRmsNorm{args.eps, args.gate_first}, read_as<T>(args.x),
                          read_as<T>(args.gate), weight, wide_weight, write_as<T>(args.out));
  }
};

}  // namespace lanefuse::detail
