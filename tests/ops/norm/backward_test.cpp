#include "../../gradient_support.h"

namespace {

using reference::norm_gradients;

LANEFUSE_TEST(NormBackward, RmsAndLayerNormsMatchFloat64) {
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const lf::Dims row{shape[1]};
    const auto width = static_cast<size_t>(shape[1]);
    const Values x = drawn<T>(shape, 1);
    const Values dy = drawn<T>(shape, 2);
    const Values more = drawn<T>(shape, 3);
    const Values weight = drawn<T>(row, 4);
    const auto rms =
        norm_gradients(x, dy, generated(width, [&](size_t i) { return weight[i] + 1; }), width, false, 0.5);
    const auto layer = norm_gradients(x, dy, weight, width, true, 0.5);
    compare(backend, [&](Trial& trial) {
      const auto in = [&](const Values& values) { return trial.input(shape, as<T>(values), placement); };
      const auto total = [&] { return trial.output<float>(row); };
      const std::array dx{trial.output<T>(shape, placement), trial.output<T>(shape), trial.output<T>(shape)};
      const std::array totals{total(), total(), total()};
      const auto terms = trial.output<float>(shape);
      run_op(trial, lf::RmsNormBackwardArgs{in(x), in(dy), trial.input(row, as<T>(weight)), in(more), dx[0],
                                            totals[0], 0.5F, 1});
      trial.expect_close(dx[0], generated(x.size(), [&](size_t i) { return rms.dx[i] + more[i]; }));
      trial.expect_close(totals[0], folded(rms.products, width));
      run_op(trial,
             lf::LayerNormBackwardArgs{
                 in(x), in(dy), trial.input(row, as<float>(weight)), {}, dx[1], totals[1], totals[2], 0.5F});
      trial.expect_close(dx[1], layer.dx);
      trial.expect_close(totals[1], folded(layer.products, width));
      trial.expect_close(totals[2], folded(dy, width));
      run_op(trial, lf::AdaLayerNormBackwardArgs{in(x), in(dy), trial.input(row, as<T>(weight)), dx[2], terms,
                                                 0.5F});
      trial.expect_close(dx[2], layer.dx);
      trial.expect_close(terms, layer.products);
    });
  });
}

LANEFUSE_TEST(NormBackward, TheResidualsGradient) {
  compare(backend, [&](Trial& trial) {
    const auto in = [&](const Values& values) { return trial.input({2}, as<float>(values)); };
    const auto dx = trial.output<float>({2});
    const auto dweight = trial.output<float>({2});
    const lf::RmsNormBackwardArgs args{in({3, 4}), in({1, 0}), in({1, 1}), in({1, 1}), dx, dweight, 0};
    run_op(trial, args);
    trial.expect_close(dx, {1.181019, 0.864235});
    trial.expect_close(dweight, {0.848528, 0});
    expect_op_refusal(
        trial, args, [&](auto& spoiled) { spoiled.dy = args.x.as<float>().slice(0, 0, 1); },
        "rms_norm_backward: dy must have shape [2], but has [1]");
  });
}

LANEFUSE_TEST(NormBackward, GatedRmsNormMatchesFloat64) {
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const auto width = static_cast<size_t>(shape[1]);
    const Values x = drawn<T>(shape, 1);
    const Values dy = drawn<T>(shape, 2);
    const Values gate = drawn<T>(shape, 3, 6);
    const Values weight = drawn<T>({shape[1]}, 4);
    const auto opened = [&](const Values& values) {
      return generated(x.size(), [&](size_t i) { return values[i] * reference::silu(gate[i]); });
    };
    for (const bool is_first : {false, true}) {
      const auto exact =
          norm_gradients(is_first ? opened(x) : x, is_first ? dy : opened(dy), weight, width, false, 0.5);
      const Values plain_products = norm_gradients(x, dy, weight, width, false, 0.5).products;
      compare(backend, [&](Trial& trial) {
        const auto in = [&](const Values& values) { return trial.input(shape, as<T>(values), placement); };
        const auto dx = trial.output<T>(shape);
        const auto dgate = trial.output<T>(shape);
        const auto dweight = trial.output<float>({shape[1]});
        run_op(trial,
               lf::GatedRmsNormBackwardArgs{in(x), in(dy), in(gate), trial.input({shape[1]}, as<T>(weight)),
                                            dx, dgate, dweight, 0.5F, is_first});
        trial.expect_close(dx, is_first ? opened(exact.dx) : exact.dx);
        trial.expect_close(dgate, generated(x.size(), [&](size_t i) {
                             return reference::slope(reference::silu, gate[i]) *
                                    (is_first ? exact.dx[i] * x[i] : plain_products[i] * weight[i % width]);
                           }));
        trial.expect_close(dweight, folded(exact.products, width));
      });
    }
  });
}

LANEFUSE_TEST(NormBackward, GroupNormMatchesFloat64) {
  constexpr int kChannels = 6;
  for_each_float_type([&]<class T>(T) {
    for (const size_t area : {5, 1024, 20'000}) {
      const lf::Dims shape{area == 5 ? 70 : 2, 2, static_cast<int64_t>(3 * area)};
      const Values x = drawn<T>(shape, 1);
      const Values dy = drawn<T>(shape, 2);
      const Values weight = drawn<T>({kChannels}, 3);
      const Values bias = drawn<T>({kChannels}, 4);
      const Values normed = reference::layer_norm(x, 3 * area);
      const Values factors = generated(kChannels * area, [&](size_t i) { return weight[i / area]; });
      const Values gradient = generated(x.size(), [&](size_t i) {
        return dy[i] * reference::slope(reference::silu, normed[i] * weight[i / area % kChannels] +
                                                             bias[i / area % kChannels]);
      });
      const auto exact = norm_gradients(x, gradient, factors, 3 * area, true, 1e-5);
      compare(backend, [&](Trial& trial) {
        const auto dx = trial.output<T>(shape);
        const auto dweight = trial.output<float>({kChannels});
        const auto dbias = trial.output<float>({kChannels});
        const lf::GroupNormBackwardArgs args{trial.input(shape, as<T>(x), kPlacements[area == 5 ? 4 : 0]),
                                             trial.input(shape, as<T>(dy)),
                                             trial.input({kChannels}, as<T>(weight)),
                                             trial.input({kChannels}, as<float>(bias)),
                                             dx,
                                             dweight,
                                             dbias,
                                             kChannels,
                                             1e-5F,
                                             lf::NormActivation::kSilu};
        run_op(trial, args);
        trial.expect_close(dx, exact.dx);
        trial.expect_close(dweight, folded(exact.products, kChannels, area));
        trial.expect_close(dbias, folded(gradient, kChannels, area));
        expect_op_refusal(
            trial, args, [](auto& spoiled) { spoiled.weight = spoiled.bias = {}, spoiled.channels = 7; },
            "x's groups must hold whole channels");
      });
    }
  });
}

LANEFUSE_TEST(GatedBackward, MatchesFloat64) {
  const std::array activations{std::pair(lf::GateActivation::kSilu, &reference::silu),
                               std::pair(lf::GateActivation::kGelu, &reference::gelu),
                               std::pair(lf::GateActivation::kGeluTanh, &reference::gelu_tanh)};
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const Values gate = drawn<T>(shape, 1, shape[1] == 771 ? 40 : 3);
    const Values up = drawn<T>(shape, 2);
    const Values dy = drawn<T>(shape, 3);
    for (const auto& activation : activations) {
      compare(backend, [&](Trial& trial) {
        const auto in = [&](const Values& values) { return trial.input(shape, as<T>(values), placement); };
        const auto dgate = trial.output<T>(shape, placement);
        const auto dup = trial.output<T>(shape);
        run_op(trial, lf::ActAndMulBackwardArgs{in(gate), in(dy), in(up), dgate, dup, activation.first});
        trial.expect_close(dgate, generated(dy.size(), [&](size_t i) {
                             return dy[i] * up[i] * reference::slope(activation.second, gate[i]);
                           }));
        trial.expect_close(
            dup, generated(dy.size(), [&](size_t i) { return dy[i] * activation.second(gate[i]); }));
      });
    }
  });
}

LANEFUSE_TEST(SoftmaxBackward, MatchesFloat64) {
  for_each_backward_shape([&]<class T>(T, const lf::Dims& shape, Placement placement) {
    const auto width = static_cast<size_t>(shape[1]);
    const Values x = drawn<T>(shape, 1, 5);
    const Values dy = drawn<T>(shape, 2);
    const Values shares = reference::softmax(x, width);
    const Values y = to_doubles(as<T>(shares));
    const Values along = folded(generated(x.size(), [&](size_t i) { return y[i] * dy[i]; }), shape[0], width);
    const Values totals = folded(dy, shape[0], width);
    compare(backend, [&](Trial& trial) {
      const auto in = [&](const Values& values) { return trial.input(shape, as<T>(values), placement); };
      const std::array dx{trial.output<T>(shape, placement), trial.output<T>(shape)};
      run_op(trial, lf::SoftmaxBackwardArgs{in(y), in(dy), dx[0]});
      trial.expect_close(dx[0],
                         generated(x.size(), [&](size_t i) { return y[i] * (dy[i] - along[i / width]); }));
      run_op(trial, lf::LogSoftmaxBackwardArgs{in(x), in(dy), dx[1]});
      trial.expect_close(
          dx[1], generated(x.size(), [&](size_t i) { return dy[i] - shares[i] * totals[i / width]; }));
    });
  });
}

}  // namespace
