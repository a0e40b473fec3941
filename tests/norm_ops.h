#pragma once

#include "call_op.h"
#include "reference.h"

// The ten norms in one form, for the tests and the benchmarks.

/// An op uses those that its NormTraits name.
struct NormViews {
  lf::ConstAnyView x{};
  lf::ConstAnyView residual{};
  std::array<lf::ConstAnyView, 3> parameters{};  ///< Weight or scale; bias or shift; gate.
  lf::AnyView out{};
  lf::AnyView residual_out{};
  lf::AnyView scales{};
};

struct NormTraits {
  const char* name;
  /// In float64, before any parameter. `width` is the result's.
  reference::Values (*core)(const reference::Values& x, size_t width);
  int parameters = 0;
  bool adds = false;
  bool modulated = false;  ///< Its parameters differ between rows.
  bool quantizes = false;
  bool gated = false;  ///< x is twice as wide as the result.

  /// `h` is x, or the rounded sum. A parameter has one row for all, or one for each of some equal runs of
  /// rows.
  [[nodiscard]] reference::Values exact(const reference::Values& h, size_t width,
                                        const std::array<reference::Values, 3>& given) const {
    reference::Values y = core(h, width);
    for (size_t row = 0; row < y.size(); row += width) {
      for (int which = 0; which < parameters; ++which) {
        const double* const parameter = &given[which][row / width / (y.size() / given[which].size()) * width];
        for (size_t i = 0; i < width; ++i)
          y[row + i] = which == 1 ? y[row + i] + parameter[i] : y[row + i] * parameter[i];
      }
    }
    return y;
  }
};

template <class Args>
struct NormOp {
  NormTraits traits;
  Args (*args)(const NormViews& views);
};

namespace norms {

using reference::Values;

inline Values rms(const Values& x, size_t width) { return reference::rms_norm(x, Values(width, 1)); }
inline Values layer(const Values& x, size_t width) { return reference::layer_norm(x, width); }
inline Values softmax(const Values& x, size_t width) { return reference::softmax(x, width); }
template <double (*kActivation)(double)>
Values gated(const Values& x, size_t width) {
  return reference::gated(x, width, kActivation);
}

/// The exact values that e4m3 codes stand for.
inline Values unscaled(Values y, size_t width) {
  const Values scales = reference::fp8_scales(y, width);
  for (size_t i = 0; i < y.size(); ++i) y[i] /= scales[i / width];
  return y;
}

inline lf::RmsNormFp8Args fp8_args(const NormViews& v) {
  return {v.x, v.parameters[0], v.out, v.scales, v.residual, v.residual_out};
}

inline constexpr NormOp<lf::RmsNormArgs> kRms{
    {"rms_norm", rms, 1}, [](const NormViews& v) { return lf::RmsNormArgs{v.x, v.parameters[0], v.out}; }};
inline constexpr NormOp<lf::LayerNormArgs> kLayer{
    {"layer_norm", layer, 2},
    [](const NormViews& v) { return lf::LayerNormArgs{v.x, v.parameters[0], v.parameters[1], v.out}; }};
inline constexpr NormOp<lf::FusedAddRmsNormArgs> kAddRms{
    {.name = "fused_add_rms_norm", .core = rms, .parameters = 1, .adds = true}, [](const NormViews& v) {
      return lf::FusedAddRmsNormArgs{v.x, v.residual, v.parameters[0], v.out, v.residual_out};
    }};
inline constexpr NormOp<lf::FusedAddLayerNormArgs> kAddLayer{
    {.name = "fused_add_layer_norm", .core = layer, .parameters = 2, .adds = true}, [](const NormViews& v) {
      return lf::FusedAddLayerNormArgs{v.x,   v.residual,    v.parameters[0], v.parameters[1],
                                       v.out, v.residual_out};
    }};
inline constexpr NormOp<lf::AdaLayerNormArgs> kAda{
    {.name = "ada_layer_norm", .core = layer, .parameters = 2, .modulated = true},
    [](const NormViews& v) { return lf::AdaLayerNormArgs{v.x, v.parameters[0], v.parameters[1], v.out}; }};
inline constexpr NormOp<lf::AdaLayerNormZeroArgs> kAdaZero{
    {.name = "ada_layer_norm_zero", .core = layer, .parameters = 3, .modulated = true},
    [](const NormViews& v) {
      return lf::AdaLayerNormZeroArgs{v.x, v.parameters[0], v.parameters[1], v.parameters[2], v.out};
    }};
inline constexpr NormOp<lf::RmsNormFp8Args> kFp8{
    {.name = "rms_norm_fp8", .core = rms, .parameters = 1, .quantizes = true}, fp8_args};
inline constexpr NormOp<lf::RmsNormFp8Args> kAddFp8{
    {.name = "rms_norm_fp8", .core = rms, .parameters = 1, .adds = true, .quantizes = true}, fp8_args};
inline constexpr NormOp<lf::SoftmaxArgs> kSoftmax{
    {"softmax", softmax}, [](const NormViews& v) { return lf::SoftmaxArgs{v.x, v.out}; }};
inline constexpr NormOp<lf::SiluAndMulArgs> kSilu{
    {.name = "silu_and_mul", .core = gated<reference::silu>, .gated = true},
    [](const NormViews& v) { return lf::SiluAndMulArgs{v.x, v.out}; }};
inline constexpr NormOp<lf::GeluAndMulArgs> kGelu{
    {.name = "gelu_and_mul", .core = gated<reference::gelu>, .gated = true},
    [](const NormViews& v) { return lf::GeluAndMulArgs{v.x, v.out}; }};
inline constexpr NormOp<lf::GeluAndMulArgs> kGeluTanh{
    {.name = "gelu_and_mul", .core = gated<reference::gelu_tanh>, .gated = true},
    [](const NormViews& v) { return lf::GeluAndMulArgs{v.x, v.out, lf::GeluApproximation::kTanh}; }};

}  // namespace norms
