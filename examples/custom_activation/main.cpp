#include <cmath>
#include <cstdio>

#include "layers.h"

// Runs two MoE layers with activations of our own, on each backend. The weights are so plain that the results
// can be worked out by hand: gate is 3, up is -4, and the way down takes a mean.

namespace {

constexpr int64_t kExperts = 4;
constexpr int64_t kWidth = 64;  // Both H and F.

bool run(auto stream, int64_t tokens) {
  const auto filled = [&](const lf::Dims& shape, const auto& value_at) {
    std::vector<lf::bf16> values(shape[0] * shape[1] * (shape.rank() > 2 ? shape[2] : 1));
    for (size_t i = 0; i < values.size(); ++i) values[i] = lf::bf16(value_at(i));
    return lf::Buffer<lf::bf16>(stream, shape, values);
  };
  const auto hidden = filled({tokens, kWidth}, [](size_t /*i*/) { return 1.0F / kWidth; });
  const auto logits = filled({tokens, kExperts}, [](size_t i) { return static_cast<float>(i % 7); });
  const auto gate_up = filled({kExperts, 2 * kWidth, kWidth},
                              [](size_t i) { return i / (kWidth * kWidth) % 2 == 0 ? 3.0F : -4.0F; });
  const auto down = filled({kExperts, kWidth, kWidth}, [](size_t /*i*/) { return 1.0F / kWidth; });
  const lf::Buffer<lf::bf16> out(stream, {tokens, kWidth});

  lf::FusedMoeArgs args{.hidden = hidden,
                        .logits = logits,
                        .w_gate_up = gate_up,
                        .w_down = down,
                        .out = out,
                        .top_k = 2,
                        .renormalize = true};
  const lf::Buffer<std::byte> scratch = lf::make_scratch(stream, args);
  args.scratch = scratch;

  const auto report = [&](const char* what, float expected) {
    const std::vector<lf::bf16> results = out.to_vector(stream);
    std::printf("%s, T = %d, %s: %.2f (expected %.2f)\n", lf::hardware_name(stream).c_str(),
                static_cast<int>(tokens), what, static_cast<float>(results[0]), expected);
    return std::ranges::all_of(results, [&](lf::bf16 result) {
      return std::abs(static_cast<float>(result) / expected - 1) < 0.01F;
    });
  };
  squared_relu_moe(stream, args);
  if (!report("squared ReLU", 3.0F * 3 * -4)) return false;
  clamped_swiglu_moe(stream, args, 2);
  return report("clamped SwiGLU", 2 / (1 + std::exp(-2.0F)) * -2);
}

}  // namespace

int main() try {
  int status = 77;  // Skipped, unless there is a backend to run on.
  const auto run_on = [&](auto stream) {
    status = run(stream, 1) && run(stream, 500) && status != 1 ? 0 : 1;
  };
#if LANEFUSE_HAS_CPU
  run_on(lf::CpuStream{});
#endif
#if LANEFUSE_HAS_CUDA
  if (lf::cuda_device_count() > 0) run_on(lf::CudaStream{});
#endif
  return status;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
