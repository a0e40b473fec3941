#include "../../packed_weights.h"
#include "moe_layer.h"

namespace {

template <class T>
struct QuantizedLayer {
  MoeLayer<T> plain;
  PackedWeights gate_up;
  PackedWeights down;

  QuantizedLayer(const Packing& packing, int64_t tokens)
      : plain{tokens, 256, 6, 128, 2}, gate_up(packing, {6, 256, 256}, 1), down(packing, {6, 256, 128}, 2) {
    plain.gate_up = gate_up.exact();
    plain.down = down.exact();
  }

  auto with_codes(Trial& trial, auto args, bool quantize_input = false) const {
    args.w_gate_up = gate_up.in(trial);
    args.w_down = down.in(trial);
    args.quantize_input = quantize_input;
    return args;
  }
};

template <class T>
Values results_of(Trial& trial, const auto& args) {
  run_gemm_op(trial, args);
  return to_doubles(trial.values(args.out.template as<T>()));
}

LANEFUSE_TEST(QuantizedExperts, EachFormatMatchesFloat64) {
  for_each_float_type([&]<class T>(T) {
    for (const Packing& packing : kPackings) {
      for (const int64_t tokens : {1, 20, 70}) {
        const QuantizedLayer<T> layer(packing, tokens);
        expect_layer<T>(backend, layer.plain.exact(),
                        [&](Trial& trial) { return layer.with_codes(trial, layer.plain.moe_args(trial)); });
      }
    }
  });
}

/// As gpt-oss has them.
LANEFUSE_TEST(QuantizedExperts, InterleavedWithBiasesTheyGiveTheBitsOfDequantizedOnes) {
  for (const int64_t tokens : {3, 500}) {
    const QuantizedLayer<bf16> layer(kPackings[5], tokens);
    compare(backend, [&](Trial& trial) {
      lf::FusedExpertsArgs args = layer.plain.experts_args(trial);
      args.activation = lf::ExpertActivation::kGptOss;
      args.interleaved = true;
      args.bias_gate_up = args.bias_down = trial.input({6, 256}, random_values<bf16>(size_t{6} * 256));
      const Values expected = results_of<bf16>(trial, args);
      args.out = trial.output<bf16>(args.out.shape());
      EXPECT_EQ(results_of<bf16>(trial, layer.with_codes(trial, args)), expected);
    });
  }
}

template <class T>
void expect_quantized_input(Backend backend, const Packing& packing) {
  const QuantizedLayer<T> layer(packing, 300);
  const Values exact = layer.plain.exact();
  compare_products(backend, [&](Trial& trial) {
    lf::FusedExpertsArgs args = layer.with_codes(trial, layer.plain.experts_args(trial), true);
    const Values all = results_of<T>(trial, args);
    double error = 0;
    double size = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
      error += std::pow(all[i] - exact[i], 2);
      size += std::pow(exact[i], 2);
    }
    // Three factors are rounded to e4m3, each by about 2.6%.
    EXPECT_THAT(std::sqrt(error / size), testing::AllOf(testing::Gt(0.02), testing::Lt(0.06)));
    args.hidden = args.hidden.as<T>().slice(0, 0, 1);
    args.topk_weights = args.topk_weights.as<float>().slice(0, 0, 1);
    args.topk_ids = args.topk_ids.as<int32_t>().slice(0, 0, 1);
    args.out = trial.output<T>({1, 256});
    EXPECT_EQ(results_of<T>(trial, args), Values(all.begin(), all.begin() + 256));
  });
}

LANEFUSE_TEST(QuantizedExperts, QuantizedInputIsCloseAndDoesNotDependOnTheBatch) {
  expect_quantized_input<bf16>(backend, kPackings[0]);
  expect_quantized_input<fp16>(backend, kPackings[1]);
  expect_quantized_input<float>(backend, kPackings[0]);
}

LANEFUSE_TEST(QuantizedExperts, AGroupedGemmGivesEachExpertsLinearAndZeroesOtherRows) {
  const PackedWeights weights(kPackings[0], {3, 136, 144});
  for (const bool quantize_input : {false, true}) {
    compare_products(backend, [&](Trial& trial) {
      const lf::QuantizedWeight packed = weights.in(trial);
      const auto rows = trial.input({200, 144}, random_values<bf16>(size_t{200} * 144));
      Values all = results_of<bf16>(trial, lf::MoeGroupedGemmArgs{rows,
                                                                  packed,
                                                                  trial.input({3}, std::vector{0, 0, 190}),
                                                                  trial.input({3}, std::vector{0, 0, 10}),
                                                                  trial.output<bf16>({200, 136}),
                                                                  {},
                                                                  quantize_input});
      const lf::QuantizedWeight last(packed.format(),
                                     packed.codes().as<lf::e4m3>().slice(0, 2, 3).reshape({136, 144}),
                                     packed.scales().as<float>().slice(0, 2, 3).reshape({2, 2}));
      Values expected = results_of<bf16>(trial, lf::LinearArgs{.x = rows,
                                                               .weight = last,
                                                               .out = trial.output<bf16>({200, 136}),
                                                               .quantize_input = quantize_input});
      std::fill_n(expected.begin(), 10 * 136, 0);
      EXPECT_EQ(all, expected);
    });
  }
}

TEST(QuantizedExperts, ScratchWithoutHiddenHasRoomForAnyDtype) {
  const auto view = [](lf::DType dtype, const lf::Dims& shape) {
    return lf::ConstAnyView(nullptr, dtype, shape);
  };
  for (const bool quantize_input : {false, true}) {
    lf::FusedExpertsArgs args{
        .topk_ids = view(lf::DType::i32, {100, 4}),
        .w_down = lf::QuantizedWeight(WeightFormat::kFp8Row, view(lf::DType::e4m3, {8, 512, 256}),
                                      view(lf::DType::f32, {8, 512, 1})),
        .quantize_input = quantize_input};
    const size_t any = scratch_bytes(args);
    for (const lf::DType dtype : {lf::DType::f32, lf::DType::f16, lf::DType::bf16}) {
      args.hidden = view(dtype, {100, 512});
      EXPECT_LE(scratch_bytes(args), any);
    }
  }
}

}  // namespace
