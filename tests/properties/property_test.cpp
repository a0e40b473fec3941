#include "calls.h"

// Random calls. Each matches float64 or is refused before it writes. LANEFUSE_TEST_SEEDS=n makes n times as
// many.

namespace {

void for_seeds(Backend backend, unsigned count, const std::function<void(Scene&, lf::DType)>& call,
               decltype(compare) how = compare) {
  const char* const factor = std::getenv("LANEFUSE_TEST_SEEDS");
  for (unsigned seed = 0; seed < count * (factor != nullptr ? std::stoul(factor) : 1); ++seed) {
    const auto body = [&](Trial& trial) {
      Scene scene(trial, seed,
                  {.scattered = seed % 2 == 0, .salted = seed % 3 == 0, .spoiled = seed % 5 == 0});
      call(scene, scene.draws.float_type());
    };
    SCOPED_TRACE(lf::detail::join("seed ", seed));
    EXPECT_NO_THROW(how(backend, body));
  }
}

LANEFUSE_TEST(Properties, Norms) {
  for_seeds(backend, 600, [](Scene& scene, lf::DType dtype) {
    const TestedNorm& norm = kAllNorms[scene.draws.below(std::ssize(kAllNorms))];
    call_norm(scene, norm, dtype, scene.draws.shape(8192));
  });
}

LANEFUSE_TEST(Properties, Scans) {
  for_seeds(backend, 400, [](Scene& scene, lf::DType dtype) {
    if (scene.draws.one_in(4)) dtype = scene.draws.among({lf::DType::i32, lf::DType::i64});
    const lf::Dims shape = scene.draws.shape(16384);
    const auto dim = static_cast<int>(scene.draws.below(shape.rank()));
    call_scan(scene, dtype, shape, dim, scene.draws.below(16));
  });
}

void for_token_shapes(Backend backend, void (*call)(Scene&, lf::DType, int64_t, int64_t)) {
  for_seeds(backend, 150, [&](Scene& scene, lf::DType dtype) {
    const int64_t width = scene.draws.length(1023);
    call(scene, dtype, scene.draws.length(4096 / width) - 1, width);
  });
}

LANEFUSE_TEST(Properties, TopK) { for_token_shapes(backend, call_topk); }
LANEFUSE_TEST(Properties, Permute) { for_token_shapes(backend, call_permute); }
LANEFUSE_TEST(Properties, Unpermute) { for_token_shapes(backend, call_unpermute); }
LANEFUSE_TEST(Properties, Crops) { for_seeds(backend, 100, call_crops); }
LANEFUSE_TEST(Properties, GroupedGemm) { for_seeds(backend, 100, call_grouped_gemm, compare_products); }
LANEFUSE_TEST(Properties, Linear) { for_seeds(backend, 200, call_linear, compare_products); }
LANEFUSE_TEST(Properties, Layers) { for_seeds(backend, 100, call_layer, compare_products); }

}  // namespace
