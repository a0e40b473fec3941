#include "../../examples/nvfp4/nvfp4.h"
#include "../../fixtures/reference/linear.h"
#include "../packed_weights.h"

namespace {

LANEFUSE_TEST(Nvfp4, MatchesFloat64) {
  constexpr int64_t kLines = 150;
  constexpr float kFactor = 0.003F;
  for (const int64_t depth : {48, 608}) {
    const auto codes = PackedWeights(kPackings[5], {kLines, depth}).bytes;
    const auto scales = random_values<lf::e4m3>(kLines * depth / 16, 2, 30);
    Values weights;
    for (int64_t i = 0; i < kLines * depth; ++i)
      weights.push_back(reference::e2m1_level(codes[i / 2] >> (i % 2 * 4) & 15) *
                        reference::e4m3_level(scales[i / 16].bits) * kFactor);
    for (const int64_t rows : {1, 12, 100}) {
      const auto x = random_values<bf16>(rows * depth);
      const Values exact = reference::Linear{{weights, kLines, size_t(depth)}}.of_rows(to_doubles(x), rows);
      compare_products(backend, [&](Trial& trial) {
        const auto out = trial.output<bf16>({rows, kLines});
        trial.run([&](auto stream) {
          nvfp4_linear(stream, trial.input({rows, depth}, x), trial.input({kLines, depth / 2}, codes),
                       trial.input({kLines, depth / 16}, scales), kFactor, out);
        });
        trial.expect_close_after_gemm(out, exact);
      });
    }
  }
}

}  // namespace
