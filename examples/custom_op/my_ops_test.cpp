#include <iostream>
#include <numeric>

#include <lanefuse/core/testing/trial.h>

#include "my_ops.h"

using lf::testing::Backend;
using lf::testing::Trial;

// compare() checks the guards around each array, and on CUDA that the CPU gives the same bits.

void test_leaky_relu(Backend backend, int64_t length) {
  const auto values = lf::testing::random_values<float>(length);
  auto exact = lf::testing::to_doubles(values);
  for (double& value : exact) value = value > 0 ? value : value * 0.1;

  lf::testing::compare(backend, [&](Trial& trial) {
    const auto x = trial.input({length}, values);
    const auto y = trial.output<lf::bf16>({length});
    trial.run([&](auto stream) { leaky_relu(stream, x, 0.1F, y); });
    trial.expect_close(y, exact);
  });
}

void test_softmax(Backend backend, int64_t length) {
  const auto values = lf::testing::random_values<lf::bf16>(length);
  auto exact = lf::testing::to_doubles(values);
  for (double& value : exact) value = std::exp(value / 0.5);
  const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
  for (double& value : exact) value /= total;

  lf::testing::compare(backend, [&](Trial& trial) {
    const auto x = trial.input({length}, values);
    const auto y = trial.output<lf::bf16>({length});
    trial.run([&](auto stream) { softmax(stream, x, 0.5F, y); });
    trial.expect_close(y, exact);
  });
}

void test_recurrence(Backend backend, int64_t time, int64_t channels) {
  const lf::Dims shape{1, time, channels};
  const auto decays = lf::testing::random_values<float>(time * channels, 1, 1.0F);
  const auto inputs = lf::testing::random_values<float>(time * channels, 2);
  auto exact = lf::testing::to_doubles(inputs);
  for (int64_t i = channels; i < time * channels; ++i) exact[i] += decays[i] * exact[i - channels];

  lf::testing::compare(backend, [&](Trial& trial) {
    const auto a = trial.input(shape, decays);
    const auto b = trial.input(shape, inputs);
    const auto h = trial.output<float>(shape);
    const auto scratch = trial.scratch(lf::column_scan_scratch_bytes<Step>(a.extent()));
    trial.run([&](auto stream) { recur(stream, scratch, a, b, h); });
    trial.expect_close(h, exact);
  });
}

int main(int argc, char** argv) try {
  const Backend backend = argc > 1 && std::string_view(argv[1]) == "cuda" ? Backend::kCuda : Backend::kCpu;
  if (const auto reason = lf::testing::reason_to_skip(backend)) {
    std::cout << "skipped: " << *reason << '\n';
    return 77;
  }
  for (const int64_t length : {1, 771, 4096, 128'256}) {
    test_leaky_relu(backend, length);
    test_softmax(backend, length);
  }
  for (const int64_t channels : {7, 256}) test_recurrence(backend, 3000, channels);
  std::cout << "passed\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
