#include "norm_support.h"

// Every norm on random data, against float64.

namespace {

struct Setting {
  Placement inputs{};
  Placement parameters{};
  Placement outputs{};
  std::array<bool, 3> float_parameters{};
  std::optional<lf::Dims> modulation{};  ///< The Ada operands' shape, if it is not x's.
  bool in_place = false;
  bool crossed = false;  ///< In place, y goes over the residual.
  float mean = 0;
};

/// Makes a parameter, and gives its values for each element of `as_shape`.
template <class T>
lf::ConstAnyView parameter(Trial& trial, const lf::Dims& shape, const lf::Dims& as_shape, Placement placement,
                           unsigned seed, Values& values) {
  const auto view = trial.input(shape, random_values<T>(count_of(shape), seed), placement);
  values = to_doubles(trial.values(view.broadcast_to(as_shape)));
  return view;
}

/// `shape` is the result's.
template <class T>
void check(Backend backend, const TestedNorm& norm, const lf::Dims& shape, const Setting& setting = {}) {
  const NormTraits& traits = norm.traits;
  SCOPED_TRACE(lf::detail::join(traits.name, ' ', shape, ' ', lf::kDTypeOf<T>));
  const int64_t width = shape[shape.rank() - 1];
  const lf::Dims x_shape = with_width(shape, traits.gated ? 2 * width : width);
  auto x = random_values<T>(count_of(x_shape), 1);
  for (T& value : x) value = static_cast<T>(static_cast<float>(value) + setting.mean);
  const auto residual = random_values<T>(traits.adds ? count_of(shape) : 0, 2);
  const Values h =
      traits.adds ? reference::rounded_sum(to_doubles(x), to_doubles(residual), kFormatOf<T>) : to_doubles(x);
  std::optional<Values> exact;

  const auto body = [&](Trial& trial) {
    NormViews views;
    lf::View<T> out;
    lf::View<T> sum;
    if (setting.in_place) {
      views.x = out = trial.in_place(shape, x);
      if (traits.adds) views.residual = sum = trial.in_place(shape, residual);
      if (setting.crossed && traits.adds) std::swap(out, sum);
    } else {
      views.x = trial.input(x_shape, x, setting.inputs);
      if (traits.adds) views.residual = trial.input(shape, residual, setting.inputs);
      if (traits.adds) sum = trial.output<T>(shape, setting.outputs);
      if (!traits.quantizes) out = trial.output<T>(shape, setting.outputs);
    }
    std::array<Values, 3> given;
    for (int i = 0; i < traits.parameters; ++i) {
      const lf::Dims wanted = traits.modulated ? shape : lf::Dims{width};
      const lf::Dims own = traits.modulated ? setting.modulation.value_or(shape) : wanted;
      views.parameters[i] = (setting.float_parameters[i]
                                 ? parameter<float>
                                 : parameter<T>)(trial, own, wanted, setting.parameters, 3 + i, given[i]);
    }
    const auto codes = trial.output<lf::e4m3>(traits.quantizes ? shape : lf::Dims{0}, setting.outputs);
    const auto scales = trial.output<float>(traits.quantizes ? with_width(shape, 1) : lf::Dims{0});
    views.out = traits.quantizes ? lf::AnyView(codes) : out;
    views.residual_out = sum;
    views.scales = scales;
    norm.run(trial, views);

    if (!exact) exact = traits.exact(h, width, given);
    if (traits.adds) trial.expect_equal(sum, h);
    if (!traits.quantizes) return trial.expect_close(out, *exact);
    trial.expect_close(codes, norms::unscaled(*exact, width));
    trial.expect_close(
        scales, width == 0 ? Values(scales.extent().elements(), 1) : reference::fp8_scales(*exact, width));
  };
  EXPECT_NO_THROW(compare(backend, body));
}

LANEFUSE_TEST(Norms, EveryLengthAndDtype) {
  for (const TestedNorm& norm : kAllNorms) {
    for (const int64_t length : swept_lengths())
      for_each_float_type([&]<class T>(T) { check<T>(backend, norm, {3, length}); });
  }
}

LANEFUSE_TEST(Norms, EveryPlacement) {
  for (const TestedNorm& norm : kAllNorms) {
    for (const Placement placement : kPlacements) {
      for (const int64_t length : {5, 64, 771, 8208}) {
        check<bf16>(backend, norm, {4, length}, {.inputs = placement});
        check<fp16>(backend, norm, {4, length}, {.parameters = placement});
        check<float>(backend, norm, {4, length}, {.outputs = placement});
      }
    }
  }
}

LANEFUSE_TEST(Norms, ManyRows) {
  for (const TestedNorm& norm : kAllNorms) {
    for (const int64_t length : {272, 1152, 4096}) check<bf16>(backend, norm, {130, length});
    check<bf16>(backend, norm, {70'000, 8});
  }
  check<float>(backend, norms::kAddRms,
               {300, 4100});  // Enough for streaming stores, in rows of mixed alignment.
}

LANEFUSE_TEST(Norms, EnoughShortRowsToShareWarps) {
  for (const TestedNorm& norm : kAllNorms) check<bf16>(backend, norm, {3, 3001, 80});
  for (const int64_t length : {40, 256, 576}) check<bf16>(backend, norms::kLayer, {9001, length});
  check<float>(backend, norms::kSoftmax, {9001, 36});
}

LANEFUSE_TEST(Norms, RowsPastACluster) {
  check<float>(backend, norms::kAddLayer, {2, 152'064});  // Past one of its usual blocks.
  for (const int64_t length : {600'000, 300'001}) {
    check<bf16>(backend, norms::kAddLayer, {2, length}, {.in_place = true});
    check<bf16>(backend, norms::kSoftmax, {2, length});
  }
}

// For racecheck, which has time for clusters of two. The strided row is then replayed.
LANEFUSE_TEST(Norms, InTheSmallestClusters) {
  check<bf16>(backend, norms::kAddLayer, {1, 16'392});
  check<bf16>(backend, norms::kSoftmax, {1, 9001});
  check<float>(backend, norms::kSoftmax, {1, 33'000}, {.inputs = {.column_stride = 2}});
}

// The GPU gives such rows a block or a cluster, by how many there are.
LANEFUSE_TEST(Norms, RowsOfAboutOneBlock) {
  for (const int64_t rows : {2, 45}) {
    check<bf16>(backend, norms::kAddLayer, {rows, 20'480});
    check<float>(backend, norms::kSoftmax, {rows, 12'288});
    check<fp16>(backend, norms::kLayer, {rows, 9001});
  }
}

LANEFUSE_TEST(Norms, RowsOfALargeVocabulary) {
  check<bf16>(backend, norms::kSoftmax, {2, 152'064}, {.in_place = true});
  check<fp16>(backend, norms::kLayer, {1, 131'080});
}

LANEFUSE_TEST(Norms, EnoughReplayedRowsToShareMultiprocessors) {
  check<bf16>(backend, norms::kSoftmax, {9, 524'296});
}

LANEFUSE_TEST(Norms, LongRows) {
  for (const TestedNorm& norm : kAllNorms) {
    // Clusters of each size of block, and one on misaligned rows.
    for (const int64_t length : {65'536, 128'256, 262'144, 70'001, 300'000})
      check<bf16>(backend, norm, {1, length});
    check<float>(backend, norm, {3, 100'000});
  }
  check<float>(backend, norms::kLayer, {9'000'000});  // Several windows in each part that a thread takes.
}

LANEFUSE_TEST(Norms, FloatParameters) {
  for (const TestedNorm& norm : kAllNorms) {
    for (int choice = 1; choice < 1 << norm.traits.parameters; ++choice) {
      const Setting setting{.float_parameters = {(choice & 1) != 0, (choice & 2) != 0, (choice & 4) != 0}};
      for (const int64_t length : {13, 256, 4096, 40'000}) {
        check<bf16>(backend, norm, {2, length}, setting);
        if (!wants_few_lengths()) check<fp16>(backend, norm, {2, length}, setting);
      }
    }
  }
}

LANEFUSE_TEST(Norms, AnyRank) {
  for (const TestedNorm& norm : kAllNorms) {
    check<bf16>(backend, norm, {64});
    check<bf16>(backend, norm, {2, 3, 1, 2, 2, 3, 2, 16}, {.inputs = {.row_padding = 8}});
  }
}

LANEFUSE_TEST(Norms, AdaOperandsBroadcast) {
  for (const TestedNorm& norm : {TestedNorm(norms::kAda), TestedNorm(norms::kAdaZero)}) {
    for (const lf::Dims& modulation :
         std::vector<lf::Dims>{{2, 1, 1, 64}, {3, 1, 64}, {1, 5, 64}, {2, 1, 5, 1}, {64}, {1}, {}}) {
      check<bf16>(backend, norm, {2, 3, 5, 64}, {.modulation = modulation});
      check<fp16>(backend, norm, {2, 3, 5, 64},
                  {.inputs = {.row_padding = 8}, .float_parameters = {true}, .modulation = modulation});
    }
  }
}

LANEFUSE_TEST(Norms, InPlace) {
  for (const TestedNorm& norm : kAllNorms) {
    if (norm.traits.gated) continue;
    for (const int64_t length : {7, 4096, 9001, 70'000, 300'000}) {
      check<bf16>(backend, norm, {length < 300'000 ? 2 : 1, affordable(length)}, {.in_place = true});
      if (norm.traits.adds)
        check<bf16>(backend, norm, {2, affordable(length)}, {.in_place = true, .crossed = true});
    }
  }
}

LANEFUSE_TEST(Norms, LayerNormOfValuesFarFromZero) {
  // Uniform values in (-2, 2) have a spread of 1.15.
  for (const int64_t length : {771, 4096, 100'000})
    check<float>(backend, norms::kLayer, {8, length}, {.mean = 115});
}

LANEFUSE_TEST(Norms, NoWork) {
  for (const TestedNorm& norm : kAllNorms) {
    for (const lf::Dims& shape : std::vector<lf::Dims>{{0, 64}, {4, 0}, {2, 0, 8}, {2, 8}})
      check<bf16>(backend, norm, shape);
  }
}

}  // namespace
