#include "../../shipped_ops.h"

namespace {

enum class Format : uint8_t { kContiguous, kChannelsLast, kPadded };

/// An array of [batch, C, area] that starts with these values.
template <class T>
lf::View<T> image(Trial& trial, const lf::Dims& shape, const Values& values, Format format) {
  if (format != Format::kChannelsLast)
    return trial.in_place(shape, as<T>(values), {.row_padding = format == Format::kPadded ? 3 : 0});
  Values turned(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    turned[i - i % (shape[1] * shape[2]) + i % shape[2] * shape[1] + i / shape[2] % shape[1]] = values[i];
  return trial.in_place({shape[0], shape[2], shape[1]}, as<T>(turned)).transpose(1, 2);
}

/// In each format, with the same bits in all.
template <class T>
void check(Backend backend, const lf::Dims& shape, int groups, lf::NormActivation activation, double mean = 0,
           double spread = 1, float eps = 1e-5F) {
  SCOPED_TRACE(lf::detail::join(shape, " in ", groups, " groups of ", lf::kDTypeOf<T>));
  Values x = to_doubles(random_values<float>(count_of(shape)));
  for (double& value : x) value = reference::rounded(value * spread + mean, kFormatOf<T>);
  const auto weight = random_values<T>(shape[1], 2);
  const auto bias = random_values<float>(shape[1], 3);
  const int64_t group = shape[1] / groups * shape[2];
  Values exact = reference::layer_norm(x, group, eps);
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const int64_t channel = i / shape[2] % shape[1];
    const double y = exact[i] * static_cast<float>(weight[channel]) + bias[channel];
    exact[i] = activation == lf::NormActivation::kSilu   ? reference::silu(y)
               : activation == lf::NormActivation::kRelu ? std::max(y, 0.0)
                                                         : y;
  }
  compare(backend, [&](Trial& trial) {
    const auto run = [&](Format from, std::optional<Format> to) {
      const auto in = image<T>(trial, shape, x, from);
      const auto out = to ? image<T>(trial, shape, Values(x.size()), *to) : in;
      run_op(trial, lf::GroupNormArgs{in, trial.input({shape[1]}, weight), trial.input({shape[1]}, bias), out,
                                      groups, eps, activation});
      return out;
    };
    const auto plain = run(Format::kContiguous, Format::kContiguous);
    trial.expect_close(plain.reshape({-1, group}), exact);
    for (const auto& [from, to] :
         std::vector<std::pair<Format, std::optional<Format>>>{{Format::kChannelsLast, Format::kChannelsLast},
                                                               {Format::kChannelsLast, Format::kContiguous},
                                                               {Format::kChannelsLast, {}},
                                                               {Format::kContiguous, Format::kChannelsLast},
                                                               {Format::kContiguous, {}},
                                                               {Format::kPadded, Format::kPadded}})
      trial.expect_equal(run(from, to), to_doubles(trial.values(plain)));
  });
}

LANEFUSE_TEST(GroupNorm, MatchesFloat64InEveryFormat) {
  for_each_float_type([&]<class T>(T) {
    check<T>(backend, {2, 32, 64}, 4, lf::NormActivation::kSilu);
    check<T>(backend, {3, 6, 49}, 2, lf::NormActivation::kNone);
    check<T>(backend, {2, 8, 100}, 8, lf::NormActivation::kRelu);
    check<T>(backend, {5, 12, 1}, 1, lf::NormActivation::kNone);
  });
  check<bf16>(backend, {1, 16, 9000}, 2, lf::NormActivation::kSilu);
  if (!wants_few_lengths()) check<bf16>(backend, {1, 3, 200'001}, 1, lf::NormActivation::kNone);
}

LANEFUSE_TEST(GroupNorm, FarFromZeroAndPastTheRangeOfSquares) {
  check<float>(backend, {2, 8, 100}, 2, lf::NormActivation::kNone, 12345.678);
  check<float>(backend, {2, 8, 100}, 2, lf::NormActivation::kNone, 12345.678, 0);
  check<float>(backend, {2, 8, 100}, 2, lf::NormActivation::kNone, 0, 1e30);
  check<float>(backend, {2, 8, 100}, 2, lf::NormActivation::kNone, 1e-41, 1e-41, 0);
}

TEST(GroupNorm, ScratchHoldsNoCopyOfTheInput) {
  std::vector<float> memory(1 << 16);
  const auto x = lf::View(memory.data(), {2, 4096, 8}).transpose(1, 2);
  EXPECT_LT(lf::scratch_bytes(lf::GroupNormArgs{x, {}, {}, x, 2}), 4096);
}

LANEFUSE_TEST(GroupNorm, RefusesWhatDoesNotFit) {
  run_alone(backend, [&](Trial& trial) {
    const auto x = untouchable<float>(trial, {2, 6, 5});
    const lf::GroupNormArgs good{x, {}, {}, untouchable<float>(trial, {2, 6, 5}), 3};
    expect_op_refusal(
        trial, good, [](auto& args) { args.groups = 4; },
        "group_norm: groups must divide x's 6 channels, but is 4");
    expect_op_refusal(trial, good, [](auto& args) { args.groups = 0; }, "groups must be 1 or more, but is 0");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.x = x.reshape({60}); },
        "x must have shape [batch, C, ...], but has [60]");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.bias = untouchable<float>(trial, {5}); },
        "bias must have shape [6], but has [5]");
    expect_op_refusal(
        trial, good, [&](auto& args) { args.out = untouchable<float>(trial, {2, 30}); },
        "out must have shape [2, 6, 5]");
  });
}

}  // namespace
