#pragma once

#include <lanefuse/core/execution_model/gemm/execute_gemm.h>
#include <lanefuse/core/execution_model/operations/choice.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/arithmetic.h>
#include <lanefuse/ops/elementwise/gated.h>
#include <lanefuse/ops/linear/options.h>
#include <lanefuse/ops/linear/quantized_rows.h>

// The product of all shipped ops that have one: out = activation(rows · weightsᵀ + bias) + residual. What is
// optional is chosen as it runs, so that they share a few kernels.

namespace lanefuse::detail {

/// Its views have been checked.
struct Projection {
  ConstAnyView rows;
  AnyWeight weights;
  AnyView out;  ///< Of the rows' dtype or f32, as is the residual.
  ConstAnyView bias{};
  ConstAnyView residual{};
  ConstAnyView
      sizes{};  ///< With these, as in GroupedGemm; the weights and the bias then have a row for each group.
  ConstAnyView offsets{};
  ConstAnyView gather{};
  bool has_users_groups = false;  ///< They are checked, and other rows are zeroed.
  bool gated = false;
  bool interleaved = false;
  std::optional<float> limit{};
  const float* row_scales = nullptr;  ///< For rows of f16 without a gate: a factor for each one's sums.
  std::optional<Scratch> for_quantized_rows{};  ///< With quantize_input.
};

/// Which weights a product's kernels are compiled for. Quantised ones take most of the time.
enum class Weights : bool { kPlain, kAny };

/// Prebuilt with linear.
void project(CpuStream stream, const Projection& projection, LinearActivation activation);
void project(CudaStream stream, const Projection& projection, LinearActivation activation);

inline void check_gating(const char* op, bool gated, bool is_gpt_oss) {
  if (is_gpt_oss && !gated) refuse(op, "the activation gpt_oss needs a gate, but gated is false");
}

struct RowScaleRead {
  const float* scales;
  int64_t rows;

  [[nodiscard]] LF_FN Extent extent() const { return {1, rows}; }
  [[nodiscard]] LF_FN float exec(Position at) const { return scales != nullptr ? scales[at.y] : 1.0F; }
};

struct AddBias {
  float limit;

  [[nodiscard]] LF_FN auto exec(auto sum, auto bias) const {
    return lanefuse::select(sum + bias > limit, limit, sum + bias);
  }
};

/// Gives `gating` its pair. The gate has only an upper limit.
template <class Gating>
struct WithBiases {
  Gating gating;
  float limit;

  [[nodiscard]] LF_FN auto exec(auto gate, auto up, auto gate_bias, auto up_bias) const {
    const AddBias add{limit};
    const auto held = add.exec(up, up_bias);
    return lanefuse::apply(gating, add.exec(gate, gate_bias), lanefuse::select(held < -limit, -limit, held));
  }
};

/// Inlined, all its variants would take up stack at once.
template <class T, class Matrices>
[[gnu::noinline]] void multiply_by(auto stream, const Projection& p, const View<const T>& rows,
                                   const Matrices& weights, const View<const float>& row_scales,
                                   const auto&... steps) {
  if (!p.sizes.is_given())
    return execute_gemm<TF::ENABLED>(stream, Gemm<T, Matrices>{rows, weights, p.interleaved, row_scales},
                                     steps...);
  const auto indices = [](const ConstAnyView& view) { return read_as<int32_t>(view).view; };
  const GroupedGemm<T, Matrices> gemm{rows,
                                      weights,
                                      indices(p.sizes),
                                      indices(p.offsets),
                                      indices(p.gather),
                                      p.has_users_groups,
                                      p.has_users_groups,
                                      p.interleaved,
                                      row_scales};
  execute_grouped_gemm<TF::ENABLED>(stream, gemm, steps...);
}

template <class T>
[[gnu::noinline]] void multiply_quantized(auto stream, const Projection& p, const QuantizedWeight& weight,
                                          const auto&... steps) {
  View<const T> rows = p.rows.as<T>();
  if (p.for_quantized_rows && rows.extent().elements() > 0 && weight.codes().extent().elements() > 0) {
    ScratchParts parts(*p.for_quantized_rows);
    const QuantizedRows own(parts, kDTypeOf<T>, rows.shape()[0], rows.shape()[1]);
    own.fill(stream, rows);
    if constexpr (HalfFloat<T>) {
      if (has_fp8_unit(stream))
        return multiply_by<e4m3>(stream, p, own.codes.as<e4m3>(), read_of(weight, Fp8Format{}),
                                 own.scales.as<float>(), steps...);
    }
    own.widen<T>(stream);
    rows = own.widened.as<T>();
  }
  multiply_by<T>(stream, p, rows, read_of(weight), {}, steps...);
}

/// The product, and then these steps alone.
template <Weights kWeights, class T>
void multiply(auto stream, const Projection& p, const auto&... steps) {
  if constexpr (kWeights == Weights::kAny) {
    if (const auto& weight = p.weights.quantized())
      return multiply_quantized<T>(stream, p, *weight, steps...);
  }
  multiply_by<T>(stream, p, p.rows.as<T>(), p.weights.as<T>(), {}, steps...);
}

template <Weights kWeights, class T>
void project_through(auto stream, const Projection& p, const auto&... first_steps) {
  const auto of = [](DType dtype, const auto& view) {
    return view.dtype() == dtype ? view : std::remove_cvref_t<decltype(view)>();
  };
  const auto wide_residual = read_if_given<float>(of(DType::f32, p.residual));
  if constexpr (HalfFloat<T>) {
    multiply<kWeights, T>(stream, p, first_steps..., read_if_given<T>(of(kDTypeOf<T>, p.residual)), Add{},
                          wide_residual, Add{}, write_if_given<float>(of(DType::f32, p.out)), Cast<T>{},
                          write_if_given<T>(of(kDTypeOf<T>, p.out)));
  } else {
    multiply<kWeights, T>(stream, p, first_steps..., wide_residual, Add{}, write_as<float>(p.out));
  }
}

/// `activation` takes one value.
template <Weights kWeights, class T>
[[gnu::noinline]] void project_ungated(auto stream, const Projection& p, const auto& activation) {
  const auto after = [&](const auto&... scaling) {
    project_through<kWeights, T>(stream, p, scaling..., PerGroup{read_as<T>(p.bias), p.bias.is_given()},
                                 AddBias{p.limit.value_or(kInfinity)}, activation);
  };
  if constexpr (std::same_as<T, fp16>) {
    after(PerRow{RowScaleRead{p.row_scales, p.out.extent().height}}, Mul{});
  } else {
    after();
  }
}

/// `gating` is a Choice among WithBiases, or one of them.
template <Weights kWeights, class T>
[[gnu::noinline]] void project_gated(auto stream, const Projection& p, const auto& gating) {
  const auto bias = [&](int64_t half) {
    if (!p.bias.is_given()) return PerGroup{PerThreadRead<T>{}, false};
    const int64_t width = p.out.extent().width;
    const Pitches pitches = layout_of(p.bias).pitches();
    const T* const first = p.bias.as<T>().data() + half * (p.interleaved ? 1 : width) * pitches.x;
    return PerGroup{PerThreadRead{View(first, {p.bias.extent().height, width},
                                       {pitches.y, (p.interleaved ? 2 : 1) * pitches.x}, p.bias.device())}};
  };
  project_through<kWeights, T>(stream, p, bias(0), bias(1), gating);
}

}  // namespace lanefuse::detail
