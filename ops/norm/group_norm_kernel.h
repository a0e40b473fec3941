#pragma once

#include <lanefuse/core/execution_model/operations/choice.h>
#include <lanefuse/core/execution_model/row/reshaped.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/core/execution_model/transform/execute_transpose.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/memory/repeat.h>
#include <lanefuse/ops/norm/channel_affine.h>
#include <lanefuse/ops/norm/group_layout.h>

namespace lanefuse::detail {

/// What follows the statistics, for one element.
struct NormalizeChannel {
  template <class V>
  [[nodiscard]] LF_FN V exec(V x, V mean, V factor, V error, V scale, V weight, V bias) const {
    return lanefuse::fma(lanefuse::fma(x - mean, factor, -error) * scale, weight, bias);
  }
  template <class V>
  [[nodiscard]] LF_FN V exec(V x, V mean, V factor, V error, V scale, Pixel<V, 2> affine) const {
    return exec(x, mean, factor, error, scale, affine[0], affine[1]);
  }
};

struct QuickSilu {
  template <class V>
  [[nodiscard]] LF_FN V exec(V x) const {
    const Pixel<V, 2> factors = quick_sigmoid(x);
    return x * factors[0] * factors[1];
  }
};

using NormActivations = Choice<Cast<float>, QuickSilu, Relu>;

/// A row is a group. Where the output's groups are not rows, it only leaves their statistics.
struct GroupNorm {
  float eps;
  NormActivations activation;

  LF_FN void exec(auto& row, auto x, auto affine, auto out, auto statistics) const {
    const auto h = row.keep(row.load(x));
    const auto [mean, factor, error, scale] = standardization(row, h, eps);
    if (!out) return row.store_at(statistics, 0, Pixel{mean, factor, error, scale});
    row.store(out, lanefuse::apply(activation, lanefuse::apply(NormalizeChannel{}, h, mean, factor, error,
                                                               scale, row.load(affine))));
  }
};

struct GroupStatistics {
  float eps;

  LF_FN void exec(auto& row, auto x, auto statistics) const {
    const auto h = row.keep(row.load(x));
    const auto [mean, factor, error, scale] = standardization(row, h, eps);
    row.store_at(statistics, 0, Pixel{mean, factor, error, scale});
  }
};

/// [term, image, channel].
template <class T>
struct ChannelTermsRead {
  View<const float> statistics;
  AffineRead<T> affine;

  [[nodiscard]] LF_FN Extent extent() const {
    return {affine.size.elements(), statistics.extent().depth, kChannelTerms};
  }
  [[nodiscard]] LF_FN float exec(Position at) const {
    if (at.z < kStatistics) return statistics[{at.z, at.x / affine.size.width, at.y}];
    return at.z == kStatistics ? affine.exec({at.x})[0] : affine.exec({at.x})[1];
  }
};

template <>
struct Definition<GroupNormArgs> {
  static void check(const GroupNormArgs& args) {
    const char* const op = name_of(args);
    const Dims& shape = args.x.shape();
    if (shape.rank() < 2) refuse(op, "x must have shape [batch, C, ...], but has ", shape);
    if (shape[1] % args.groups != 0)
      refuse(op, "groups must divide x's ", shape[1], " channels, but is ", args.groups);
    if (args.x.extent().elements() / std::max<int64_t>(1, shape[0]) / args.groups > INT32_MAX)
      refuse(op, "a group must have fewer than 2^31 elements, but x has shape ", shape, " and groups is ",
             args.groups);
    for (const auto& [name, view] : {std::pair("weight", args.weight), std::pair("bias", args.bias)}) {
      if (view.is_given()) check_view(op, name, view, {shape[1]}, {view.dtype()});
    }
    check_view(op, "out", args.out, shape, {args.x.dtype()});
  }

  static size_t scratch_bytes(const GroupNormArgs& args) {
    if (args.x.shape().rank() < 2 || args.x.extent().elements() == 0 || args.groups < 1 ||
        args.x.shape()[1] % args.groups != 0)
      return 0;
    ScratchParts parts;
    (void)GroupLayout(args).take(parts);
    return parts.used();
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const GroupNormArgs& args) {
    if (args.x.extent().elements() == 0) return;
    const GroupLayout layout(args);
    ScratchParts scratch(args.scratch);
    const GroupLayout::Parts parts = layout.take(scratch);
    const View<const T> x = args.x.as<T>();
    const View<T> out = args.out.as<T>();

    using Parameter = typename AffineRead<T>::Parameter;
    const AffineRead<T> affine{
        Parameter(args.weight), Parameter(args.bias), {layout.channels / args.groups, args.groups}};
    const NormActivations activation(static_cast<int>(args.activation), {}, {}, {});
    const View<float> statistics = parts.statistics.as<float>();
    const PerRow statistics_write{
        PerThreadWrite{View(as_pixels<kStatistics>(statistics).data(),
                            {layout.batch, args.groups, layout.out_rows ? 0 : 1}, out.device())}};
    const auto normalize = [&](const View<const T>& groups) {
      execute_rows<kFusion>(
          stream, GroupNorm{args.eps, activation}, PerThreadRead{groups}, RepeatRead(affine, layout.area),
          Optional{PerThreadWrite{View(out.data(), layout.out_rows.value_or(Layout()), out.device())},
                   layout.out_rows.has_value()},
          statistics_write);
    };
    if (layout.x_rows) {
      normalize({x.data(), *layout.x_rows, x.device()});
    } else if (layout.x_pixels) {  // The output's memory holds the groups until the results take their place.
      const View<T> groups(out.data(), layout.rows_shape, out.device());
      execute_transpose<kFusion>(
          stream, PerThreadRead{View(x.data(), *layout.x_pixels, x.device())},
          PerThreadWrite{groups.reshape({layout.batch, layout.channels, layout.area})});
      normalize(groups);
    } else {
      execute_rows<TF::DISABLED>(stream, GroupStatistics{args.eps},
                                 Reshaped{PerThreadRead{x}, Layout(layout.rows_shape).extent()},
                                 statistics_write);
    }
    if (layout.out_rows) return;
    const View<float> terms = parts.terms.as<float>();
    execute_operations<TF::DISABLED>(stream, ChannelTermsRead<T>{statistics, affine}, PerThreadWrite{terms});
    normalize_channels_last<kFusion, T>(stream, args, terms, activation);
  }

 private:
  template <TF kFusion, class T>
  static void normalize_channels_last(auto stream, GroupNormArgs args, const View<float>& terms,
                                      const NormActivations& activation) {
    layout_of(args.x) = with_channels_last(layout_of(args.x));
    layout_of(args.out) = with_channels_last(layout_of(args.out));
    merge_dims(1, args.x.shape().rank() - 1, args.x, args.out);
    Dims shape = args.x.shape();
    for (int dim = 1; dim + 1 < shape.rank(); ++dim) shape[dim] = 1;
    with_indices<kChannelTerms>([&](auto... term) {
      execute_operations<kFusion>(
          stream, read_as<T>(args.x),
          PerThreadRead{terms.slice(0, term, term + 1).reshape(shape).broadcast_to(args.x.shape())}...,
          NormalizeChannel{}, activation, Cast<T>{}, write_as<T>(args.out));
    });
  }
};

}  // namespace lanefuse::detail
