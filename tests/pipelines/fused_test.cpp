#include "support.h"

namespace {

/// Code i is i * step, modulo 256.
std::vector<lf::e4m3> codes_by(int64_t count, int step) {
  std::vector<lf::e4m3> codes(count);
  for (int64_t i = 0; i < count; ++i) codes[i].bits = static_cast<uint8_t>(i * step);
  return codes;
}

Values dequantized(const std::vector<lf::e4m3>& codes, const Values& scales) {
  Values values;
  for (size_t i = 0; i < codes.size(); ++i)
    values.push_back(reference::e4m3_value(codes[i].bits) * scales[i / (codes.size() / scales.size())]);
  return values;
}

LANEFUSE_TEST(Fp8, All256CodesTimesTheirRowsScale) {
  const Values scales{1, 0.5, -3, 0x1p-130, 0, 1024};
  for (const int64_t width : {256, 259}) {
    for (const Placement placement : kPlacements) {
      for (const lf::Dims& scales_shape : {lf::Dims{2, 3}, {2, 3, 1}}) {
        compare(backend, [&](Trial& trial) {
          const auto codes = codes_by(6 * width, 1);
          const auto x = trial.input({2, 3, width}, codes, placement);
          const auto row_scales = trial.input(scales_shape, as<float>(scales), placement);
          const auto out = trial.output<float>({2, 3, width});
          RUN(trial, Fused<S>::dequantize, x, row_scales, out);
          trial.expect_equal(out, dequantized(codes, scales));
        });
      }
    }
  }
}

LANEFUSE_TEST(Fp8, DequantisesIntoRmsNorm) {
  const Values scales{0.25, 1e-3F, 7};
  for (const int64_t width : {5, 64, 771, 4096, 20'000, 50'000}) {
    compare(backend, [&](Trial& trial) {
      const auto codes = codes_by(3 * width, 26);  // Even codes, so none is NaN.
      const auto x = trial.input({3, width}, codes);
      const auto row_scales = trial.input({3}, as<float>(scales));
      const auto w = random_input<float>(trial, {width});
      const auto out = trial.output<bf16>({3, width});
      RUN(trial, Fused<S>::dequantized_norm, x, row_scales, w, out);
      const Values weight = mapped(doubles_of(trial, w), [](double value) { return value + 1; });
      trial.expect_close(out, mapped(reference::rms_norm(dequantized(codes, scales), weight),
                                     [](double value) { return std::max(value, 0.0); }));
    });
  }
}

LANEFUSE_TEST(Rows, ReduceABatchOfPixelsIntoPlanes) {
  for (const int64_t width : kWidths) {
    compare(backend, [&](Trial& trial) {
      const Ins<Bytes<2>> planes{random_input<Bytes<2>>(trial, {3, width}),
                                 random_input<Bytes<2>>(trial, {2, width}, {.misalignment = 1}, 2)};
      const auto out = trial.output<float>({2, 2, 3, width});
      RUN(trial, Fused<S>::centre, planes, out);
      Values exact;
      for (const auto& plane : planes)
        reference::append(exact,
                          reference::planar(reference::crop(image_of(trial, plane), {0, 0, width, 3})));
      for (auto row = exact.begin(); row != exact.end(); row += width) {
        const double mean = std::accumulate(row, row + width, 0.0) / static_cast<double>(width);
        std::for_each(row, row + width, [&](double& value) { value -= mean; });
      }
      trial.expect_close(out, exact);
    });
  }
}

void check_crop_and_sum(Backend backend, lf::Box box, bool columns, bool reverse) {
  compare(backend, [&](Trial& trial) {
    const auto x = random_input<float>(trial, {2, box.height + 2, box.width + 8});
    const auto crop = trial.output<float>({2, box.height, box.width});
    const auto sums = trial.output<float>(crop.shape());
    const auto scratch = trial.scratch(
        (columns ? lf::column_scan_scratch_bytes<float> : lf::scan_scratch_bytes<float>)(crop.extent()));
    RUN(trial, Fused<S>::crop_and_sum, scratch, x, box, columns, reverse, crop, sums);
    const auto source = x.flip(0).slice(1, box.y, box.y + box.height).slice(2, box.x, box.x + box.width);
    trial.expect_equal(crop, doubles_of(trial, source));
    const int dim = columns ? 1 : 2;
    trial.expect_close(sums.transpose(dim, 2), reference::scan(doubles_of(trial, source.transpose(dim, 2)),
                                                               crop.shape()[dim], {.reverse = reverse}));
  });
}

LANEFUSE_TEST(Scan, ReadsACropAndWritesInMidChain) {
  for (const bool reverse : {false, true}) {
    for (const lf::Box box : {lf::Box{3, 1, 5, 2}, {4, 0, 528, 3}, {1, 2, 9000, 1}, {8, 1, 300'000, 1}})
      check_crop_and_sum(backend, box, false, reverse);
    for (const lf::Box box : {lf::Box{3, 1, 5, 2}, {4, 0, 40, 3000}})
      check_crop_and_sum(backend, box, true, reverse);
  }
}

LANEFUSE_TEST(Fused, RefusesBadInputBeforeWriting) {
  compare(backend, [&](Trial& trial) {
    const auto codes = untouchable<lf::e4m3>(trial, {4, 8});
    const auto out = untouchable<float>(trial, {2, 2, 4, 8});
    expect_refusal([&] { RUN(trial, Fused<S>::dequantize, codes, untouchable<float>(trial, {8}), out); },
                   "Fp8TokenDequantRead: scales must have one value for each row of codes of shape [4, 8], "
                   "but has shape [8]");
    const auto plane = untouchable<Bytes<2>>(trial, {4, 8});
    expect_refusal([&] { RUN(trial, Fused<S>::centre, {plane, plane.slice(1, 0, 5)}, out); },
                   "a program that reduces its rows needs planes of one width, but plane 1 of operand 1 has "
                   "width 5 and not 8");
  });
}

}  // namespace
