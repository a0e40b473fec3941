#include "../../shipped_ops.h"

namespace {

using lf::LinearActivation;

constexpr std::array kActivations{reference::identity,    reference::silu, reference::gelu,
                                  reference::gelu_tanh,   reference::relu, reference::relu2,
                                  reference::gpt_oss_gate};

struct Layer {
  int64_t rows;
  int64_t width;
  int64_t depth;
  LinearActivation activation = LinearActivation::kNone;
  bool gated = false;
  bool has_bias = false;
  bool has_residual = false;
  bool is_transposed = false;
  Placement placement{};
};

template <class T, class Out = T>
void check(Backend backend, const Layer& layer) {
  const auto& [rows, width, depth, activation, gated, has_bias, has_residual, is_transposed, placement] =
      layer;
  const int64_t lines = gated ? 2 * width : width;
  const auto x = random_values<T>(rows * depth, 1);
  const auto w = random_values<T>(lines * depth, 2, 8 / std::sqrt(static_cast<float>(depth + 1)));
  const auto bias = random_values<T>(has_bias ? lines : 0, 3);
  const auto residual = random_values<Out>(has_residual ? rows * width : 0, 4);
  const reference::Linear exact{{to_doubles(w), size_t(lines), size_t(depth)},
                                to_doubles(bias),
                                kActivations[size_t(activation)],
                                gated,
                                false,
                                activation == LinearActivation::kGptOss ? 7 : HUGE_VAL};
  const Values expected = exact.of_rows(to_doubles(x), rows, to_doubles(residual));
  compare_products(backend, [&](Trial& trial) {
    const lf::Dims result{layer.rows, layer.width};
    const auto out = layer.has_residual ? trial.in_place(result, residual, layer.placement)
                                        : trial.output<Out>(result, layer.placement);
    run_gemm_op(
        trial,
        lf::LinearArgs{trial.input({layer.rows, layer.depth}, x, layer.placement),
                       weights_in(trial, {lines, layer.depth}, w, layer.is_transposed, layer.placement), out,
                       layer.has_bias ? trial.input({lines}, bias, layer.placement) : lf::ConstAnyView(),
                       layer.activation, layer.gated, layer.has_residual ? out : lf::ConstAnyView()});
    trial.expect_close_after_gemm(out, expected);
  });
}

/// On a GPU these get the streaming kernel, one slab or the general kernel, and larger tiles.
constexpr std::array<int64_t, 3> kRowCounts{3, 37, 300};

LANEFUSE_TEST(Linear, EveryActivationWithAndWithoutAGate) {
  for (const int64_t rows : kRowCounts) {
    for (int index = 0; index < std::ssize(kActivations); ++index) {
      const auto activation = static_cast<LinearActivation>(index);
      for_each_float_type([&]<class T>(T) {
        check<T>(backend, {rows, 72, 40, activation, true});
        if (activation != LinearActivation::kGptOss) check<T>(backend, {rows, 72, 40, activation});
      });
    }
  }
}

LANEFUSE_TEST(Linear, BiasResidualInPlaceAndFloatResults) {
  for (const int64_t rows : kRowCounts) {
    for (int options = 0; options < 16; ++options) {
      const auto has = [&](int bit) { return (options >> bit & 1) != 0; };
      const Layer layer{rows, 136, 72, LinearActivation::kGelu, has(0), has(1), has(2), has(3)};
      check<bf16>(backend, layer);
      check<float>(backend, layer);
      // Unrounded sums are held to f32's bound.
      check<fp16, float>(backend, layer);
    }
  }
}

LANEFUSE_TEST(Linear, EveryPlacementAndOddSizes) {
  for (const int64_t rows : kRowCounts) {
    for (const bool is_transposed : {false, true}) {
      for (const Placement placement : kPlacements) {
        check<bf16>(backend,
                    {rows, 48, 96, LinearActivation::kSilu, true, true, true, is_transposed, placement});
        check<float>(backend, {rows, 48, 96, {}, false, true, true, is_transposed, placement});
      }
      for (const auto& [width, depth] : {std::pair{131, 64}, {21, 33}, {529, 8}, {40, 1}}) {
        check<fp16>(backend, {rows, width, depth, {}, false, false, false, is_transposed});
        check<bf16>(backend,
                    {rows, width, depth, LinearActivation::kSilu, true, false, false, is_transposed});
      }
    }
  }
}

LANEFUSE_TEST(Linear, NoRowsNoColumnsAndNoDepth) {
  for_each_float_type([&]<class T>(T) {
    for (const int64_t rows : {0, 3, 300}) {
      for (const auto& [width, depth] : {std::pair{0, 8}, {24, 0}, {24, 8}})
        check<T>(backend, {rows, width, depth, LinearActivation::kRelu, false, true, true});
    }
  });
}

LANEFUSE_TEST(Linear, LeadingDimensionsOfAnyOrder) {
  const Values w = small_integers(int64_t{8} * 16, 2);
  compare_products(backend, [&](Trial& trial) {
    const auto weight = trial.input({8, 16}, as<bf16>(w));
    const auto stored = trial.input({2, 3, 5, 16}, as<bf16>(small_integers(int64_t{30} * 16, 1)));
    const lf::View<const bf16> one(stored.data(), {16}, stored.device());
    for (const auto& x : {stored, stored.transpose(0, 2), stored.slice(2, 4, 5), stored.flip(1), one}) {
      const auto out = trial.output<bf16>(with_width(x.shape(), 8));
      run_gemm_op(trial, lf::LinearArgs{x, weight, out});
      trial.expect_equal(
          out, reference::Linear{{w, 8, 16}}.of_rows(to_doubles(trial.values(x)), x.extent().rows()));
    }
  });
}

LANEFUSE_TEST(Linear, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto halves = [&](const lf::Dims& shape) { return untouchable<bf16>(trial, shape); };
    const auto x = halves({2, 3, 8});
    const lf::LinearArgs good{x, halves({8, 8}), halves({2, 3, 8})};
    const auto refuses = [&](const auto& spoil, const std::string& text) {
      expect_op_refusal(trial, good, spoil, "linear: " + text);
    };
    refuses([&](auto& a) { a.weight = halves({8, 7}); }, "weight must have shape [8, 8], but has [8, 7]");
    refuses([&](auto& a) { a.weight = untouchable<float>(trial, {8, 8}); },
            "weight must have dtype bf16, but has f32");
    refuses([&](auto& a) { a.bias = halves({9}); }, "bias must have shape [8], but has [9]");
    refuses([&](auto& a) { a.out = halves({2, 3, 9}); }, "out must have shape [2, 3, 8], but has [2, 3, 9]");
    refuses([&](auto& a) { a.out = untouchable<fp16>(trial, {2, 3, 8}); },
            "out must have dtype bf16 or f32, but has f16");
    refuses([&](auto& a) { a.residual = halves({2, 3, 4}); },
            "residual must have shape [2, 3, 8], but has [2, 3, 4]");
    refuses([&](auto& a) { a.gated = true; }, "out must have shape [2, 3, 4], but has [2, 3, 8]");
    refuses(
        [&](auto& a) {
          a.gated = true;
          a.weight = halves({7, 8});
        },
        "with gated, weight must have an even number of rows, but has shape [7, 8]");
    refuses([&](auto& a) { a.activation = LinearActivation::kGptOss; },
            "the activation gpt_oss needs a gate");
    refuses([&](auto& a) { a.activation = LinearActivation{9}; },
            "activation must be one of its enum's values, but is 9");
    refuses([&](auto& a) { a.out = x; }, "out (shape [2, 3, 8]");
  });
}

}  // namespace
