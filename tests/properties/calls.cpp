#include <lanefuse/core/execution_model/scratch_sizes.h>

#include "../../fixtures/reference/image.h"
#include "calls.h"

namespace {

using lf::DType;

Array integers(Scene& scene, DType dtype, const lf::Dims& shape, int64_t first, int64_t end) {
  return scene.input(dtype, shape,
                     [&] { return static_cast<double>(first + scene.draws.below(end - first)); });
}

DType index_type(Draws& draws) { return draws.among({DType::i32, DType::i64}); }

}  // namespace

// The accuracy contract leaves out results that cancel. So parameters are positive, and short rows hold no
// values that are nearly equal.
void call_norm(Scene& scene, const TestedNorm& norm, DType dtype, const lf::Dims& shape) {
  Draws& draws = scene.draws;
  const NormTraits& traits = norm.traits;
  const int64_t width = shape[shape.rank() - 1];
  const auto value = [&] { return width < 8 ? std::ceil(draws.between(0, 16)) / 4 : draws.between(-4, 4); };
  const Array x = scene.activations(dtype, with_width(shape, traits.gated ? 2 * width : width), value);
  NormViews views{.x = x.given};
  Values h = x.values;
  Array sum;
  if (traits.adds) {
    const Array residual = scene.activations(dtype, shape, value);
    sum = scene.output(dtype, shape);
    views.residual = residual.given;
    views.residual_out = sum.given;
    h = reference::rounded_sum(h, residual.values, format_of(dtype));
  }
  std::array<Values, 3> given;
  for (int i = 0; i < traits.parameters; ++i) {
    const DType own = draws.one_in(4) ? DType::f32 : dtype;
    const Array parameter =
        scene.input(own, traits.modulated && draws.one_in(2) ? shape : lf::Dims{width}, 0.5, 2);
    views.parameters[i] = parameter.given;
    given[i] = parameter.values;
  }
  const Array out = scene.output(traits.quantizes ? DType::e4m3 : dtype, shape);
  const Array scales = traits.quantizes ? scene.output(DType::f32, with_width(shape, 1)) : Array{};
  views.out = out.given;
  views.scales = scales.given;
  if (!scene.runs(traits.name, [&](Trial& trial) { norm.run(trial, views); })) return;

  const Values exact = traits.exact(h, width, given);
  if (traits.adds) scene.expect_equal(sum, h);
  scene.expect_close(out, traits.quantizes ? norms::unscaled(exact, width) : exact);
  if (traits.quantizes && width > 0) scene.expect_close(scales, reference::fp8_scales(exact, width));
}

void call_scan(Scene& scene, DType dtype, const lf::Dims& shape, int dim, int64_t options) {
  Draws& draws = scene.draws;
  reference::ScanOptions chosen{(options & 1) != 0, (options & 2) != 0, (options & 4) != 0};
  const bool is_integer = dtype == DType::i32 || dtype == DType::i64;
  const auto value = [&] {
    const double sign = draws.one_in(2) ? -1 : 1;
    return sign * (!chosen.product ? draws.between(0, 4) : is_integer ? 1 : draws.between(0.99, 1.01));
  };
  const Array x = is_integer ? scene.input(dtype, shape, value) : scene.activations(dtype, shape, value);
  const Array out = scene.output(dtype, shape);
  Array ids;
  if ((options & 8) != 0) {
    const int64_t spacing = draws.length(4096);
    double id = 0;
    ids = scene.input(index_type(draws), {shape[dim]}, [&] { return id += draws.one_in(spacing) ? 1 : 0; });
    chosen.segment_ids = ids.values;
  }
  const auto call = [&](Trial& trial) {
    const auto run = [&]<class Args>(Args /*type*/) {
      run_op(trial, Args{x.given, out.given, dim, chosen.exclusive, chosen.reverse, ids.given});
    };
    chosen.product ? run(lf::CumprodArgs{}) : run(lf::CumsumArgs{});
  };
  if (!scene.runs(chosen.product ? "cumprod" : "cumsum", call)) return;
  // These products leave even the range of the reference. Their bits are still compared.
  if (chosen.product && scene.is_salted() && !is_integer) return;
  scene.expect_close(out, reference::scan(scene.values(x, dim), shape[dim], chosen), dim,
                     chosen.product ? shape[dim] : 0);
}

void call_topk(Scene& scene, DType dtype, int64_t tokens, int64_t experts) {
  Draws& draws = scene.draws;
  reference::Steering steering;
  if (draws.one_in(2)) {
    steering.groups = std::gcd(experts, draws.length(15));
    steering.top_groups = 1 + draws.below(static_cast<int64_t>(steering.groups));
  }
  const auto in_play = static_cast<int64_t>(experts / steering.groups * steering.top_groups);
  const int64_t k = 1 + draws.below(std::min<int64_t>(in_play, lf::detail::kMaxSelected));
  const bool sigmoid = draws.one_in(2);
  const bool renormalize = draws.one_in(2);
  const Array bias = draws.one_in(2) ? scene.input(DType::f32, {experts}, -1, 1) : Array{};
  steering.bias = bias.values;
  const Array logits = scene.activations(dtype, {tokens, experts}, [&] { return draws.between(-6, 6); });
  const Array weights = scene.output(DType::f32, {tokens, k});
  const Array ids = scene.output(DType::i32, {tokens, k});
  const lf::FusedTopKArgs args{logits.given,
                               weights.given,
                               ids.given,
                               static_cast<int>(k),
                               sigmoid ? lf::ScoringFunc::kSigmoid : lf::ScoringFunc::kSoftmax,
                               renormalize,
                               bias.given,
                               static_cast<int>(steering.groups),
                               static_cast<int>(steering.top_groups)};
  if (!scene.runs("fused_topk", [&](Trial& trial) { run_op(trial, args); })) return;
  const reference::Routing exact =
      reference::top_k(logits.values, experts, k, sigmoid, renormalize, steering);
  scene.expect_equal(ids, exact.ids);
  scene.expect_close(weights, exact.weights);
}

void call_permute(Scene& scene, DType dtype, int64_t tokens, int64_t width) {
  Draws& draws = scene.draws;
  const int64_t k = draws.length(7);
  const int64_t experts = draws.length(1023);
  const Array hidden = scene.activations(dtype, {tokens, width}, [&] { return draws.between(-4, 4); });
  const Array ids = integers(scene, index_type(draws), {tokens, k}, -1, experts);
  const Array rows = scene.output(dtype, {tokens * k, width});
  const Array offsets = scene.output(DType::i32, {experts});
  const Array sizes = scene.output(DType::i32, {experts});
  const Array bounds = scene.output(DType::i64, {experts + 1});
  const Array fwd_idx = scene.output(DType::i32, {tokens * k});
  const lf::MoePermuteNopadArgs args{hidden.given, ids.given,     static_cast<int>(experts),
                                     rows.given,   offsets.given, sizes.given,
                                     bounds.given, fwd_idx.given};
  if (!scene.runs("moe_permute_nopad", [&](Trial& trial) { run_op(trial, args); })) return;
  const auto exact = reference::permute(hidden.values, width, ids.values, k, args.num_experts);
  scene.expect_equal(rows, exact.rows);
  scene.expect_equal(offsets, {exact.bounds.begin(), exact.bounds.end() - 1});
  scene.expect_equal(sizes, exact.sizes);
  scene.expect_equal(bounds, exact.bounds);
  scene.expect_equal(fwd_idx, exact.fwd_idx);
}

void call_unpermute(Scene& scene, DType dtype, int64_t tokens, int64_t width) {
  Draws& draws = scene.draws;
  const int64_t k = draws.length(15);
  const int64_t count = draws.length(15);
  const Array rows = scene.activations(dtype, {count, width}, [&] { return draws.between(0.5, 4); });
  const Array fwd_idx = integers(scene, DType::i32, {tokens * k}, -1, count);
  const Array weights = scene.input(DType::f32, {tokens, k}, 0.25, 1);
  const Array out = scene.output(dtype, {tokens, width});
  const Array shared = draws.one_in(2)
                           ? scene.activations(dtype, {tokens, width}, [&] { return draws.between(0.5, 4); })
                           : Array{};
  const lf::MoeUnpermuteArgs args{rows.given, fwd_idx.given, weights.given, out.given, 2.5F, shared.given};
  if (!scene.runs("moe_unpermute", [&](Trial& trial) { run_op(trial, args); })) return;
  Values exact = reference::unpermute(rows.values, width, fwd_idx.values, weights.values, k, 2.5);
  for (size_t i = 0; i < shared.values.size(); ++i) exact[i] += shared.values[i];
  scene.expect_close(out, exact);
}

void call_crops(Scene& scene, DType dtype) {
  Draws& draws = scene.draws;
  const lf::Dims image_shape{draws.length(31), draws.length(127), 3};
  std::vector<lf::Box> boxes(draws.below(5));
  for (lf::Box& box : boxes) {
    box = {draws.below(image_shape[1]), draws.below(image_shape[0]), 1, 1};
    box.width += draws.below(image_shape[1] - box.x);
    box.height += draws.below(image_shape[0] - box.y);
  }
  const lf::Dims shape{std::ssize(boxes), 3, draws.length(15), draws.length(255)};
  const Array image = integers(scene, DType::u8, image_shape, 0, 256);
  const Array out = scene.output(dtype, shape);
  const lf::CropResizeNormalizeArgs args{image.given, boxes, out.given, {-50, -60, -70}, {58, 57, 56}};
  if (!scene.runs("crop_resize_normalize", [&](Trial& trial) { run_op(trial, args); })) return;
  scene.expect_close(
      out, reference::crop_resize_normalize({image_shape[1], image_shape[0], 3, image.values}, boxes,
                                            shape[3], shape[2], args.mean, args.stddev));
}

void call_grouped_gemm(Scene& scene, DType dtype) {
  Draws& draws = scene.draws;
  const lf::Dims shape{draws.length(7), draws.length(63), draws.length(63)};
  const int64_t spacing = draws.length(63);
  const int64_t count = shape[0] * spacing;
  const Array rows = scene.input(dtype, {count, shape[2]}, 0.25, 1);
  const Array weights = scene.input(dtype, shape, 0.25, 1);
  const Array sizes = integers(scene, DType::i32, {shape[0]}, 0, spacing + 1);
  int64_t end = count;
  const Array offsets =
      scene.input(DType::i32, {shape[0]}, [&] { return static_cast<double>(end -= spacing); });
  const Array out = scene.output(dtype, {count, shape[1]});
  const lf::MoeGroupedGemmArgs args{rows.given, weights.given, sizes.given, offsets.given, out.given};
  if (!scene.runs("moe_grouped_gemm", [&](Trial& trial) { run_gemm_op(trial, args); })) return;
  scene.expect_close_after_gemm(
      out, reference::grouped_gemm(rows.values, count, {weights.values, size_t(shape[1]), size_t(shape[2])},
                                   sizes.values, offsets.values));
}

void call_linear(Scene& scene, DType dtype) {
  Draws& draws = scene.draws;
  const lf::Dims shape = draws.shape(2048);
  const int64_t depth = shape[shape.rank() - 1];
  const int64_t width = draws.length(63);
  const bool gated = draws.one_in(3);
  const int64_t lines = gated ? 2 * width : width;
  const Array x = scene.input(dtype, shape, 0.25, 1);
  const Array weight = scene.input(dtype, {lines, depth}, 0.125 / (depth + 1.0), 1 / (depth + 1.0));
  const Array bias = draws.one_in(2) ? scene.input(dtype, {lines}, 0.25, 1) : Array{};
  const DType of_residual = draws.among({dtype, DType::f32});
  const Array residual =
      draws.one_in(2) ? scene.input(of_residual, with_width(shape, width), 0.25, 1) : Array{};
  // Longer sums of one sign drift in a tensor core; tests/ops/linear holds those to their own bound.
  const Array out =
      scene.output(depth <= 256 ? draws.among({dtype, DType::f32}) : dtype, with_width(shape, width));
  const lf::LinearArgs args{x.given, weight.given,  out.given, bias.given, lf::LinearActivation::kSilu,
                            gated,   residual.given};
  if (!scene.runs("linear", [&](Trial& trial) { run_gemm_op(trial, args); })) return;
  const reference::Linear layer{
      {weight.values, size_t(lines), size_t(depth)}, bias.values, reference::silu, gated};
  scene.expect_close_after_gemm(out,
                                layer.of_rows(x.values, count_of(with_width(shape, 1)), residual.values));
}

void call_layer(Scene& scene, DType dtype) {
  Draws& draws = scene.draws;
  const auto [tokens, width, experts, ffn] =
      std::array{draws.length(63) - 1, draws.length(63), draws.length(7), draws.length(31)};
  const int64_t k = 1 + draws.below(experts);
  const Array hidden = scene.input(dtype, {tokens, width}, 0.25, 1);
  const Array gate_up = scene.input(dtype, {experts, 2 * ffn, width}, 0.125, 0.5);
  const Array down = scene.input(dtype, {experts, width, ffn}, 0.125, 0.5);
  const Array out = scene.output(dtype, {tokens, width});
  reference::Routing routing;
  if (draws.one_in(2)) {
    const Array logits = scene.input(draws.float_type(), {tokens, experts}, -2, 2);
    const lf::FusedMoeArgs args{hidden.given, logits.given, gate_up.given,
                                down.given,   out.given,    static_cast<int>(k)};
    if (!scene.runs("fused_moe", [&](Trial& trial) { run_gemm_op(trial, args); })) return;
    routing = reference::top_k(logits.values, experts, k, false, false);
  } else {
    const Array weights = scene.input(DType::f32, {tokens, k}, 0.25, 1);
    const Array ids = integers(scene, index_type(draws), {tokens, k}, -1, experts);
    const lf::FusedExpertsArgs args{hidden.given,  weights.given, ids.given,
                                    gate_up.given, down.given,    out.given};
    if (!scene.runs("fused_experts", [&](Trial& trial) { run_gemm_op(trial, args); })) return;
    routing = {weights.values, ids.values};
  }
  const auto layer = reference::Experts::of({gate_up.values, size_t(2 * ffn), size_t(width)},
                                            {down.values, size_t(width), size_t(ffn)});
  Values exact;
  for (int64_t token = 0; token < tokens; ++token)
    reference::append(exact, layer.combine(&hidden.values[token * width], routing, token, k));
  scene.expect_close_after_gemm(out, exact);
}
