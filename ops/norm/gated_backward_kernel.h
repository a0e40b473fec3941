#pragma once

#include <lanefuse/core/execution_model/row/execute_rows.h>
#include <lanefuse/ops/elementwise/channels.h>
#include <lanefuse/ops/elementwise/slopes.h>
#include <lanefuse/ops/norm/act_and_mul_backward.h>
#include <lanefuse/ops/norm/gate_and_up.h>

namespace lanefuse::detail {

template <class WithSlope>
struct GatedBackward {
  static constexpr RowKind kKind = RowKind::kColumnwise;

  static LF_FN void exec(auto& row, auto gate, auto up, auto dy, auto dgate, auto dup) {
    const auto both =
        row.keep(lanefuse::apply(Gradients{}, lanefuse::cast<float>(row.load(gate)),
                                 lanefuse::cast<float>(row.load(up)), lanefuse::cast<float>(row.load(dy))));
    row.store(dgate, lanefuse::apply(PickChannel{0}, both));
    row.store(dup, lanefuse::apply(PickChannel{1}, both));
  }

  struct Gradients {
    template <NoPixel V>
    [[nodiscard]] LF_FN Pixel<V, 2> exec(V gate, V up, V gradient) const {
      const Pixel<V, 2> activated = WithSlope{}.exec(gate);
      return {gradient * (up * activated[1]), gradient * activated[0]};
    }
  };
};

template <>
struct Definition<ActAndMulBackwardArgs> {
  static void check(const ActAndMulBackwardArgs& args) { check_gate(args, "dy", args.dy); }

  template <TF kFusion, class T>
  static void launch(auto stream, const ActAndMulBackwardArgs& args) {
    const auto in = gate_and_up<T>(args.x, args.up);
    const auto out = gate_and_up<T>(args.dx, args.dup);
    const auto with = [&]<class WithSlope>(WithSlope) {
      execute_rows<kFusion>(stream, GatedBackward<WithSlope>{}, PerThreadRead{in.first},
                            PerThreadRead{in.second}, read_as<T>(args.dy), PerThreadWrite{out.first},
                            PerThreadWrite{out.second});
    };
    if (args.activation == GateActivation::kSilu) return with(SiluAndSlope{});
    args.activation == GateActivation::kGelu ? with(GeluAndSlope{}) : with(GeluTanhAndSlope{});
  }
};

}  // namespace lanefuse::detail
