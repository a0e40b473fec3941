#pragma once

#include <lanefuse/ops/elementwise/slopes.h>
#include <lanefuse/ops/norm/backward_parts.h>
#include <lanefuse/ops/norm/gated_rms_norm_backward.h>
#include <lanefuse/ops/norm/rms_norm_backward.h>

namespace lanefuse::detail {

struct RmsNormBackward {
  float eps;
  float weight_offset;

  LF_FN void exec(auto& row, auto x, auto dy, auto weight, auto wide_weight, auto dresidual, auto dx,
                  auto dweight) const {
    const auto h = row.keep(row.load(x));
    const auto gradient = row.keep(row.load(dy));
    const auto weighted = row.keep(gradient * (load_either(row, weight, wide_weight) + weight_offset));
    const RmsScaling scaling = rms_scaling(row, h, eps);
    row.store(dx, through_rms(row, h, scaling, weighted) + row.load(dresidual));
    row.store(dweight, gradient * scaling(h));
  }
};

struct GatedRmsNormBackward {
  static constexpr bool kFewKernels = true;
  float eps;
  bool gate_first;

  template <class In, class Out>
  LF_FN void exec(auto& row, In x, In dy, In gate, auto weight, auto wide_weight, Out dx, Out dgate,
                  auto dweight) const {
    const auto opened = row.keep(lanefuse::apply(SiluAndSlope{}, lanefuse::cast<float>(row.load(gate))));
    const auto opening = lanefuse::apply(PickChannel{0}, opened);
    const auto before = lanefuse::select(gate_first, opening, 1.0F);
    const auto after = lanefuse::select(gate_first, 1.0F, opening);
    const auto input = row.keep(row.load(x));
    const auto gradient = row.keep(row.load(dy));
    const auto weighted = row.keep(gradient * load_either(row, weight, wide_weight));
    const auto h = input * before;
    const RmsScaling scaling = rms_scaling(row, h, eps);
    const auto dh = through_rms(row, h, scaling, weighted * after);
    row.store(dx, dh * before);
    row.store(dgate, lanefuse::select(gate_first, dh * input, weighted * scaling(h)) *
                         lanefuse::apply(PickChannel{1}, opened));
    row.store(dweight, gradient * after * scaling(h));
  }
};

template <>
struct Definition<RmsNormBackwardArgs> : WithTotals<1> {
  template <TF kFusion, class T>
  static void launch(auto stream, const RmsNormBackwardArgs& args) {
    const auto [weight, wide_weight] = read_as_either<T>(args.weight);
    execute_rows<kFusion>(
        stream, args.scratch, RmsNormBackward{args.eps, args.weight.is_given() ? args.weight_offset : 1.0F},
        read_as<T>(args.x), read_as<T>(args.dy), weight, wide_weight, read_if_given<T>(args.dresidual),
        write_as<T>(args.dx), total_of_rows(args.dweight));
  }
};

template <>
struct Definition<GatedRmsNormBackwardArgs> : WithTotals<1> {
  template <TF kFusion, class T>
  static void launch(auto stream, const GatedRmsNormBackwardArgs& args) {
    const auto [weight, wide_weight] = read_as_either<T>(args.weight);
    execute_rows<kFusion>(stream, args.scratch, GatedRmsNormBackward{args.eps, args.gate_first},
                          read_as<T>(args.x), read_as<T>(args.dy), read_as<T>(args.gate), weight, wide_weight,
                          write_as<T>(args.dx), write_as<T>(args.dgate), total_of_rows(args.dweight));
  }
};

}  // namespace lanefuse::detail
