#pragma once

#include "../../shipped_ops.h"

/// A random layer's inputs, as values that T holds exactly.
template <class T>
struct MoeLayer {
  int64_t tokens;
  int64_t width;
  int64_t experts;
  int64_t ffn;
  int64_t k;
  Values hidden = drawn(tokens * width, 1, 2);
  Values gate_up = drawn(experts * 2 * ffn * width, 2, 2 / std::sqrt(width + 1.0));
  Values down = drawn(experts * width * ffn, 3, 2 / std::sqrt(ffn + 1.0));
  Values logits = drawn(tokens * experts, 4, 2);
  reference::Routing routing = reference::top_k(logits, experts, k, false, true);

  static Values drawn(int64_t count, unsigned seed, double scale) {
    return to_doubles(random_values<T>(count, seed, static_cast<float>(scale)));
  }

  template <class Id = int32_t>
  lf::FusedExpertsArgs experts_args(Trial& trial, Placement placement = {}) const {
    return {trial.input({tokens, width}, as<T>(hidden), placement),
            trial.input({tokens, k}, as<float>(routing.weights), placement),
            trial.input({tokens, k}, as<Id>(routing.ids), placement),
            trial.input({experts, 2 * ffn, width}, as<T>(gate_up), placement),
            trial.input({experts, width, ffn}, as<T>(down), placement),
            trial.output<T>({tokens, width}, placement)};
  }

  lf::FusedMoeArgs moe_args(Trial& trial) const {
    const lf::FusedExpertsArgs parts = experts_args(trial);
    return {.hidden = parts.hidden,
            .logits = trial.input({tokens, experts}, as<T>(logits)),
            .w_gate_up = parts.w_gate_up,
            .w_down = parts.w_down,
            .out = parts.out,
            .top_k = static_cast<int>(k),
            .renormalize = true};
  }

  [[nodiscard]] Values exact(double (*activation)(double) = reference::silu) const {
    return exact(reference::Experts::of({gate_up, size_t(2 * ffn), size_t(width)},
                                        {down, size_t(width), size_t(ffn)}, activation));
  }

  [[nodiscard]] Values exact(const reference::Experts& layer) const {
    Values out;
    for (int64_t token = 0; token < tokens; ++token) {
      const Values row = layer.combine(hidden.data() + token * width, routing, token, k);
      out.insert(out.end(), row.begin(), row.end());
    }
    return out;
  }
};

/// Runs the op that `make_args(trial)` describes, which must be close to `exact`. The trial fills the output
/// and the scratch with NaN beforehand.
template <class T, class MakeArgs>
void expect_layer(Backend backend, const Values& exact, const MakeArgs& make_args) {
  compare_products(backend, [&](Trial& trial) {
    const auto args = make_args(trial);
    run_gemm_op(trial, args);
    trial.expect_close_after_gemm(args.out.template as<T>(), exact);
  });
}
