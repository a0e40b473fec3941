#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/ops/linear/linear.h>
#include <lanefuse/ops/linear/projection.h>

namespace lanefuse::detail {

struct SquaredRelu {
  [[nodiscard]] LF_FN auto exec(auto x) const { return Relu{}.exec(x) * Relu{}.exec(x); }
};

struct GptOssGating {
  static constexpr float kLimit = 7;

  [[nodiscard]] LF_FN auto exec(auto gate, auto up) const {
    return (up + 1.0F) * (gate * lanefuse::sigmoid(gate * 1.702F));
  }
};

#ifdef LANEFUSE_DETAIL_KERNEL_FILE
// NOLINTNEXTLINE(misc-definitions-in-headers): linear's own is the only kernel file that includes this.
void project(Stream stream, const Projection& p, LinearActivation activation) {
  const auto index = static_cast<int>(activation);
  const float limit =
      p.limit.value_or(activation == LinearActivation::kGptOss ? GptOssGating::kLimit : kInfinity);
  const auto with = [&]<class T, class... Activations>(T, Activations... each) {
    if constexpr (HalfFloat<T>) {
      // The two that models spend their time in have kernels of their own, without the tests for what is
      // absent.
      const bool is_bare = !p.bias.is_given() && !p.residual.is_given() && !p.limit &&
                           p.row_scales == nullptr && p.out.dtype() != DType::f32;
      if (is_bare && !p.gated && activation == LinearActivation::kNone)
        return multiply<Weights::kAny, T>(stream, p, Cast<T>{}, write_as<T>(p.out));
      if (is_bare && p.gated && activation == LinearActivation::kSilu)
        return multiply<Weights::kAny, T>(stream, p, Gated<Silu>{}, Cast<T>{}, write_as<T>(p.out));
    }
    if (!p.gated) return project_ungated<Weights::kAny, T>(stream, p, Choice(index, each...));
    project_gated<Weights::kAny, T>(
        stream, p,
        Choice(index, WithBiases<Gated<Activations>>{{each}, limit}..., WithBiases<GptOssGating>{{}, limit}));
  };
  Signature<LinearArgs>::Types::dispatch(p.rows.dtype(), [&](auto type) {
    with(type, Unchanged{}, Silu{}, Gelu{}, GeluTanh{}, Relu{}, SquaredRelu{});
  });
}
#endif

/// Makes the views one matrix each, and calls `visit()`. If no stride steps through all their rows, it does
/// that for each plane.
void for_each_matrix(const auto& visit, auto& first, auto&... others) {
  if (first.shape().rank() > 2) merge_dims(0, first.shape().rank() - 1, first, others...);
  if (first.shape().rank() == 2) return visit();
  const auto plane = []<class AnyView>(const AnyView& view, int64_t z) -> AnyView {
    if (!view.is_given()) return {};
    using Byte = std::conditional_t<std::same_as<AnyView, ConstAnyView>, const std::byte, std::byte>;
    const Layout& layout = layout_of(view);
    return {static_cast<Byte*>(view.data()) +
                layout.offset({0, 0, z}) * static_cast<int64_t>(size_of(view.dtype())),
            view.dtype(),
            {view.extent().height, view.extent().width},
            {layout.pitches().y, layout.pitches().x},
            view.device()};
  };
  const auto each_plane = [&](const auto whole, const auto... rest) {
    for (int64_t z = 0; z < whole.extent().depth; ++z) {
      first = plane(whole, z);
      ((others = plane(rest, z)), ...);
      visit();
    }
  };
  each_plane(first, others...);
}

template <>
struct Definition<LinearArgs> {
  static void check(const LinearArgs& args) {
    check_gemm_lengths(name_of(args), "x", args.x);
    check_gemm_lengths(name_of(args), "weight", args.weight);
    check_gating(name_of(args), args.gated, args.activation == LinearActivation::kGptOss);
    const int64_t lines = args.weight.shape()[0];
    if (args.gated && lines % 2 != 0)
      refuse(name_of(args), "with gated, weight must have an even number of rows, but has shape ",
             args.weight.shape());
    Dims result = args.x.shape();
    result[result.rank() - 1] = args.gated ? lines / 2 : lines;
    for (const auto& [name, view] : {std::pair{"residual", args.residual}, {"out", args.out}}) {
      if (view.is_given()) check_view(name_of(args), name, view, result, {view.dtype()});
    }
  }

  static size_t scratch_bytes(const LinearArgs& args) {
    return scratch_for_input(args.x, args.quantize_input);
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const LinearArgs& args) {
    check_quantized_input(name_of(args), "weight", args.weight, args.quantize_input);
    Projection p{args.x, args.weight, args.out, args.bias, args.residual};
    p.gated = args.gated;
    if (args.quantize_input) p.for_quantized_rows = args.scratch;
    for_each_matrix([&] { project(stream, p, args.activation); }, p.rows, p.out, p.residual);
  }
};

}  // namespace lanefuse::detail
