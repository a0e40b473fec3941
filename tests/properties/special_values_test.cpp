#include "calls.h"

// Subnormals, signed zeros, infinities and NaN, in each regime of each op's kernels.

namespace {

using lf::DType;

constexpr int64_t kRows = 5;  // One for each kind of salt.

/// Part of a warp, each number of packs for a thread, and lengths that no pack divides.
constexpr std::array<int64_t, 8> kShortLengths{7, 64, 512, 771, 4096, 8192, 16384, 32768};
/// A cluster and a replay, of whole packs and of ragged ones. Scans take these in tiles.
constexpr std::array<int64_t, 4> kLongLengths{9001, 40'000, 70'001, 262'152};

constexpr std::array kFloats{DType::f32, DType::f16, DType::bf16};

void with_salt(Backend backend, const std::string& what, const std::function<void(Scene&)>& call) {
  SCOPED_TRACE(what);
  EXPECT_NO_THROW(compare(backend, [&](Trial& trial) {
    Scene scene(trial, 1, {.salted = true});
    call(scene);
  }));
}

void check_norm(Backend backend, const TestedNorm& norm, DType dtype, int64_t length) {
  with_salt(backend, lf::detail::join(norm.traits.name, ' ', dtype, ' ', length),
            [&](Scene& scene) { call_norm(scene, norm, dtype, {kRows, length}); });
}

LANEFUSE_TEST(SpecialValues, Norms) {
  for (const TestedNorm& norm : kAllNorms) {
    for (const int64_t length : kShortLengths) {
      for (const DType dtype : std::span(kFloats).last(wants_few_lengths() ? 1 : 3))
        check_norm(backend, norm, dtype, length);
    }
  }
}

LANEFUSE_TEST(SpecialValues, NormsOfLongRows) {
  size_t turn = 0;
  for (const TestedNorm& norm : kAllNorms) {
    if (norm.traits.gated) continue;  // Without a reduction, a long row is many short ones.
    for (const int64_t length : std::span(kLongLengths).first(wants_few_lengths() ? 2 : 4))
      check_norm(backend, norm, kFloats[turn++ % 3], length);
  }
}

void check_scans(Backend backend, const lf::Dims& shape, int dim) {
  for (const DType dtype : kFloats) {
    // A sum and a product: plain, in reverse and exclusive, and in segments.
    for (const int options : {0, 1, 6, 7, 8, 9}) {
      with_salt(backend, lf::detail::join(shape, ' ', dtype, " options ", options),
                [&](Scene& scene) { call_scan(scene, dtype, shape, dim, options); });
    }
  }
}

LANEFUSE_TEST(SpecialValues, Scans) {
  for (const int64_t length : kShortLengths) check_scans(backend, {kRows, length}, 1);
  for (const int64_t length : std::span(kLongLengths).first(2)) check_scans(backend, {kRows, length}, 1);
  for (const lf::Dims& shape : {lf::Dims{4, 64}, {600, 64}, {600, 33}}) check_scans(backend, shape, 0);
}

LANEFUSE_TEST(SpecialValues, Routing) {
  for (const DType dtype : kFloats) {
    for (const int64_t width : {7, 128, 256, 512, 771, 1024}) {
      for (const auto call : {call_topk, call_permute, call_unpermute}) {
        with_salt(backend, lf::detail::join(dtype, ' ', width), [&](Scene& scene) {
          for (int draw = 0; draw < (wants_few_lengths() ? 1 : 6); ++draw) call(scene, dtype, kRows, width);
        });
      }
    }
  }
}

}  // namespace
