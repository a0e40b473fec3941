#include "../../examples/model_kernels/model_kernels.h"
#include "../support.h"

namespace {

using model_kernels::On;
using model_kernels::Rgb;

LANEFUSE_TEST(ModelKernels, UnpackInt4AndMxfp4) {
  constexpr int64_t kWidth = 4128;
  const auto bytes = random_values<uint8_t>(3 * kWidth / 2, 1, 255);
  std::vector<int32_t> words(bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  const auto scales = random_values<bf16>(3 * kWidth / 32, 2);
  std::vector<uint8_t> exponents(scales.size());
  std::iota(exponents.begin(), exponents.end(), 0);
  Values int4(3 * kWidth);
  Values mxfp4(int4.size());
  for (size_t i = 0; i < int4.size(); ++i) {
    const int code = bytes[i / 2] >> (i % 2 * 4) & 15;
    int4[i] = reference::rounded((code - 8) * double{static_cast<float>(scales[i / 32])}, reference::kBf16);
    const double value = std::array{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}[code & 7] * (code < 8 ? 1 : -1);
    mxfp4[i] = exponents[i / 32] == 255
                   ? reference::kNan
                   : reference::rounded(std::ldexp(value, exponents[i / 32] - 127), reference::kBf16);
  }
  compare(backend, [&](Trial& trial) {
    const std::array out{trial.output<bf16>({3, kWidth}), trial.output<bf16>({3, kWidth})};
    trial.run([&]<class S>(S stream) {
      On<S>::unpack_int4(stream, trial.input({3, kWidth / 8}, words), trial.input({3, kWidth / 32}, scales),
                         out[0]);
      On<S>::unpack_mxfp4(stream, trial.input({3, kWidth / 2}, bytes),
                          trial.input({3, kWidth / 32}, exponents), out[1]);
    });
    trial.expect_equal(out[0], int4);
    trial.expect_equal(out[1], mxfp4);
  });
}

LANEFUSE_TEST(ModelKernels, RmsNormBackward) {
  for (const lf::Dims& shape : {lf::Dims{300, 64}, {37, 771}, {21, 4096}, {6, 20'000}}) {
    const int64_t width = shape[1];
    const Values x = to_doubles(random_values<bf16>(count_of(shape), 1));
    const Values weight = to_doubles(random_values<bf16>(width, 2));
    const Values dy = to_doubles(random_values<bf16>(count_of(shape), 3));
    const Values normed = reference::rms_norm(x, Values(width, 1));
    Values dx(x.size());
    Values dweight(width);
    for (int64_t row = 0; row < std::ssize(x); row += width) {
      double along = 0;
      for (int64_t i = 0; i < width; ++i)
        along += dy[row + i] * weight[i] * normed[row + i] / static_cast<double>(width);
      for (int64_t i = 0; i < width; ++i) {
        dx[row + i] = (dy[row + i] * weight[i] - normed[row + i] * along) * normed[row] / x[row];
        dweight[i] += dy[row + i] * normed[row + i];
      }
    }
    compare(backend, [&](Trial& trial) {
      const auto got_dx = trial.output<bf16>(shape);
      const auto got_dweight = trial.output<float>({width});
      const auto scratch = trial.scratch(lf::column_total_scratch_bytes<float>(got_dx.extent()));
      const std::array in{trial.input(shape, as<bf16>(x)), trial.input({width}, as<bf16>(weight)),
                          trial.input(shape, as<bf16>(dy))};
      trial.run([&]<class S>(S stream) {
        On<S>::rms_norm_backward(stream, scratch, in[0], in[1], in[2], got_dx, got_dweight);
      });
      trial.expect_close(got_dx, dx);
      trial.expect_close(got_dweight, dweight);
    });
  }
}

LANEFUSE_TEST(ModelKernels, Transposes) {
  for (const lf::Dims& shape : {lf::Dims{2, 64, 8, 16}, {2, 3, 9, 31}, {1, 200, 13, 11}}) {
    compare(backend, [&](Trial& trial) {
      const auto halves = trial.input(shape, random_values<bf16>(count_of(shape)));
      const auto last = trial.output<bf16>({shape[0], shape[2], shape[3], shape[1]});
      const auto floats =
          trial.input(shape, random_values<float>(count_of(shape))).reshape({shape[0] * shape[1], -1});
      const auto turned = trial.output<float>(floats.transpose(0, 1).shape());
      trial.run([&]<class S>(S stream) {
        On<S>::to_channels_last(stream, halves, last);
        On<S>::transpose(stream, floats, turned);
      });
      trial.expect_equal(last, to_doubles(trial.values(halves.transpose(1, 2).transpose(2, 3))));
      trial.expect_equal(turned, to_doubles(trial.values(floats.transpose(0, 1))));
    });
  }
}

Values warped(const Values& image, const lf::Dims& from, const std::array<float, 6>& m, const lf::Dims& to) {
  Values result;
  for (int64_t i = 0; i < 3 * count_of(to); ++i) {
    const auto [x, y] =
        std::array<double, 2>{double(i / 3 % to[1]), std::floor(double(i) / 3 / double(to[1]))};
    const std::array point{m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
    double sum = 0;
    for (const double column : {std::floor(point[0]), std::floor(point[0]) + 1}) {
      for (const double row : {std::floor(point[1]), std::floor(point[1]) + 1}) {
        const bool is_inside = column >= 0 && column < double(from[1]) && row >= 0 && row < double(from[0]);
        sum += (1 - std::abs(point[0] - column)) * (1 - std::abs(point[1] - row)) *
               (is_inside ? image[int64_t(row * double(from[1]) + column) * 3 + i % 3] : 114);
      }
    }
    result.push_back(sum);
  }
  return result;
}

LANEFUSE_TEST(ModelKernels, WarpAffine) {
  for (const lf::Dims& from : {lf::Dims{1, 1}, {37, 53}, {20, 3840}}) {
    for (const std::array<float, 6>& matrix : {std::array<float, 6>{1, 0, 0, 0, 1, 0},
                                               {0.8F, -0.6F, 7.3F, 0.6F, 0.8F, -9.1F},
                                               {-0.9993F, 0.01F, 3839.4F, 0.004F, 1.1F, -2.0F}}) {
      const lf::Dims to{19, from[1] + 3};
      const auto pixels = random_values<Rgb>(count_of(from), 1, 255);
      for (const bool is_flipped : {false, true}) {
        compare(backend, [&](Trial& trial) {
          const auto stored = trial.input(from, pixels, {.row_padding = 5});
          const auto image = is_flipped ? stored.flip(0) : stored;
          const auto out = trial.output<lf::Pixel<float, 3>>(to);
          trial.run([&]<class S>(S stream) { On<S>::warp(stream, image, matrix, out); });
          trial.expect_close(out, warped(to_doubles(trial.values(image)), from, matrix, to));
        });
      }
    }
  }
}

LANEFUSE_TEST(ModelKernels, WarpAffineRefusesAWildMatrix) {
  run_alone(backend, [&](Trial& trial) {
    trial.run([&]<class S>(S stream) {
      const auto warp = [&] {
        On<S>::warp(stream, untouchable<Rgb>(trial, {4, 4}), {1, 0, 0, NAN, 1, 0},
                    untouchable<lf::Pixel<float, 3>>(trial, {4, 4}));
      };
      expect_refusal(warp, "WarpAffine: matrix[3] must move no pixel by more than 2^22, but is nan");
    });
  });
}

}  // namespace
