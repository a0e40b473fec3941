#include "calls.h"

// Offsets and counts that overflow a narrow integer or a grid, in each op.

namespace {

using lf::DType;

/// In bf16, so that offsets pass 2^31 elements too.
void with_rows_far_apart(Backend backend, const std::function<void(Scene&)>& call,
                         decltype(compare) how = compare) {
  EXPECT_NO_THROW(how(backend, [&](Trial& trial) {
    Scene scene(trial, 1, {.far_apart = true});
    call(scene);
  }));
}

LANEFUSE_TEST(OffsetsPast32Bits, Norms) {
  with_rows_far_apart(backend, [](Scene& scene) {
    for (const TestedNorm& norm : kAllNorms) {
      for (const lf::Dims& shape : {lf::Dims{9, 64}, {3, 2, 771}, {2, 4096}})
        call_norm(scene, norm, DType::bf16, shape);
    }
    call_norm(scene, norms::kAddRms, DType::bf16, {2, 70'000});
  });
}

LANEFUSE_TEST(OffsetsPast32Bits, Scans) {
  with_rows_far_apart(backend, [](Scene& scene) {
    for (const lf::Dims& shape : {lf::Dims{9, 64}, {3, 771}, {2, 40'000}, {2, 600, 8}}) {
      for (const int dim : {0, 1}) {
        for (const int options : {0, 7, 8}) call_scan(scene, DType::bf16, shape, dim, options);
      }
    }
  });
}

LANEFUSE_TEST(OffsetsPast32Bits, RoutingAndCrops) {
  with_rows_far_apart(backend, [](Scene& scene) {
    for (const int64_t width : {64, 64, 256, 256, 771, 771}) {
      for (const auto call : {call_topk, call_permute, call_unpermute}) call(scene, DType::bf16, 9, width);
      call_crops(scene, DType::bf16);
    }
  });
}

LANEFUSE_TEST(OffsetsPast32Bits, Gemms) {
  const auto calls = [](Scene& scene) {
    for (int draw = 0; draw < 24; ++draw) {
      call_grouped_gemm(scene, DType::bf16);
      call_linear(scene, DType::bf16);
      call_layer(scene, DType::bf16);
    }
  };
  with_rows_far_apart(backend, calls, compare_products);
}

LANEFUSE_TEST(GridLimits, MoreRowsAndPlanesThan65535) {
  constexpr int64_t kMany = 70'000;
  compare(backend, [](Trial& trial) {
    Scene scene(trial, 1, {});
    for (const auto call : {call_topk, call_permute, call_unpermute}) call(scene, DType::bf16, kMany, 8);
    for (const int dim : {1, 2}) call_scan(scene, DType::bf16, {kMany, 2, 4}, dim, 0);
    call_norm(scene, norms::kAda, DType::bf16, {kMany, 2, 8});
  });
}

}  // namespace
