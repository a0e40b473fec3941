#pragma once

#include <lanefuse/core/data/scratch_parts.h>
#include <lanefuse/ops/elementwise/slopes.h>
#include <lanefuse/ops/memory/repeat.h>
#include <lanefuse/ops/norm/backward_parts.h>
#include <lanefuse/ops/norm/channel_affine.h>
#include <lanefuse/ops/norm/group_norm_backward.h>

namespace lanefuse::detail {

/// The gradient of a normalised and weighted element, from that of its activation.
struct ThroughActivation {
  NormActivation activation;

  template <NoPixel V>
  [[nodiscard]] LF_FN V exec(V gradient, V normed, V weight, V bias) const {
    if (activation == NormActivation::kNone) return gradient;
    const V input = lanefuse::fma(normed, weight, bias);
    if (activation == NormActivation::kRelu) return lanefuse::select(input <= 0.0F, 0.0F, gradient);
    const Pixel<V, 2> factors = quick_sigmoid(input);
    return gradient * silu_slope(input, factors[0] * factors[1]);
  }
};

/// A row is a group.
struct GroupNormBackward {
  static constexpr bool kFewKernels = true;
  float eps;
  ThroughActivation through;

  struct Weighted {
    ThroughActivation through;

    template <NoPixel V>
    [[nodiscard]] LF_FN V exec(V gradient, V normed, Pixel<V, 2> affine) const {
      return through.exec(gradient, normed, affine[0], affine[1]) * affine[0];
    }
  };

  LF_FN void exec(auto& row, auto x, auto dy, auto affine, auto dx, auto statistics) const {
    const auto h = row.keep(row.load(x));
    const Standardization normed = standardization(row, h, eps);
    const auto weighted = row.keep(
        lanefuse::apply(Weighted{through}, lanefuse::cast<float>(row.load(dy)), normed(h), row.load(affine)));
    row.store(dx, through_standardization(row, h, normed, eps, weighted));
    row.store_at(statistics, 0, Pixel{normed.mean, normed.factor, normed.error, normed.scale});
  }
};

/// A row is a channel of one image. It gives that image's share of the weight's and the bias's gradients.
template <class T>
struct ChannelShares {
  static constexpr bool kFewKernels = true;
  ThroughActivation through;
  AffineRead<T> affine;

  LF_FN void exec(auto& row, auto x, auto dy, auto statistics, auto shares) const {
    const Pixel<float, 4> found = statistics[0];
    const Pixel<float, 2> own = affine.exec({row.index() % affine.size.elements()});
    const auto h = row.keep(row.load(x));
    const auto normed = Standardization{found[0], found[1], found[2], found[3]}(h);
    const auto gradient =
        row.keep(lanefuse::apply(through, lanefuse::cast<float>(row.load(dy)), normed, own[0], own[1]));
    const auto sums = row.sum(lanefuse::apply(Merge{}, gradient * normed, gradient));
    row.store_at(shares, 0, sums[0]);
    row.store_at(shares, 1, sums[1]);
  }
};

template <>
struct Definition<GroupNormBackwardArgs> {
  static void check(const GroupNormBackwardArgs& args) {
    const Extent size = args.x.extent();
    const bool is_whole =
        size.height > 0 && args.channels % size.height == 0 &&
        (args.channels == 0 ? size.width == 0 : size.width % (args.channels / size.height) == 0);
    if (!is_whole || size.width > INT32_MAX) {
      refuse(name_of(args),
             "x's groups must hold whole channels and fewer than 2^31 elements, but it has shape ",
             args.x.shape(), " and channels is ", args.channels);
    }
  }

  static size_t scratch_bytes(const GroupNormBackwardArgs& args) {
    ScratchParts parts;
    (void)take(parts, args.x.extent(), std::max(args.channels, 0));
    return parts.used();
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const GroupNormBackwardArgs& args) {
    const Extent size = args.x.extent();
    ScratchParts scratch(args.scratch);
    const Parts parts = take(scratch, size, args.channels);
    const View<float> shares = parts.shares.as<float>();
    if (size.elements() > 0) {
      const Dims channels{size.depth, size.height, args.channels / size.height};
      const Dims pixels = with_last(channels, size.width / channels[2]);
      using Parameter = typename AffineRead<T>::Parameter;
      const AffineRead<T> affine{Parameter(args.weight), Parameter(args.bias), {channels[2], size.height}};
      const ThroughActivation through{args.activation};
      const auto statistics =
          as_pixels<4>(parts.statistics.as<float>()).reshape({size.depth, size.height, 1});
      execute_rows<kFusion>(stream, GroupNormBackward{args.eps, through}, read_as<T>(args.x),
                            read_as<T>(args.dy), RepeatRead(affine, pixels[3]), write_as<T>(args.dx),
                            PerRow{PerThreadWrite{statistics}});
      execute_rows<kFusion>(
          stream, ChannelShares<T>{through, affine}, PerThreadRead{args.x.as<T>().reshape(pixels)},
          PerThreadRead{args.dy.as<T>().reshape(pixels)},
          PerRow{PerThreadRead{
              statistics.reshape({size.depth, size.height, 1, 1}).broadcast_to(with_last(channels, 1))}},
          PerRow{PerThreadWrite{shares.reshape(with_last(channels, 2))}});
    }
    for (const int part : {0, 1}) {
      const auto of_images = shares.slice(2, part, part + 1).reshape({shares.shape()[0], args.channels});
      execute_reduce<TF::DISABLED>(
          stream, parts.total, PerThreadRead{of_images.transpose(0, 1)}, Sum<float>{},
          PerThreadWrite{(part == 0 ? args.dweight : args.dbias).as<float>().reshape({args.channels, 1})});
    }
  }

 private:
  struct Parts {
    AnyView statistics;
    AnyView shares;
    Scratch total;
  };

  static Parts take(ScratchParts& parts, const Extent& size, int64_t channels) {
    const int64_t images = size.width > 0 ? size.depth : 0;
    return {parts.take(DType::f32, {images * size.height, 4}), parts.take(DType::f32, {images, channels, 2}),
            parts.take(reduce_scratch_bytes<float>({images, channels}))};
  }
};

}  // namespace lanefuse::detail
