#include "../ops/moe/moe_layer.h"
#include "../small_stack.h"
#include "calls.h"

namespace {

using lf::DType;

void call_each_op(Scene& scene, DType dtype) {
  for (const int64_t length : {64, 40'000}) {
    for (const TestedNorm& norm : kAllNorms) call_norm(scene, norm, dtype, {2, length});
    for (const int options : {0, 1, 9}) {
      call_scan(scene, dtype, {2, length}, 1, options);
      call_scan(scene, dtype, {length / 64, 64}, 0, options);
    }
  }
  for (int draw = 0; draw < 4; ++draw) {
    for (const auto call : {call_topk, call_permute, call_unpermute}) call(scene, dtype, 3, 1024);
  }
}

/// With one copy of the arguments, as a caller has. Unoptimised, expect_layer has two more, of 4 KB each.
template <class T>
void call_layer() {
  const MoeLayer<T> layer{50, 72, 5, 136, 3};
  const Values exact = layer.exact();
  compare_products(Backend::kCpu, [&](Trial& trial) {
    lf::FusedMoeArgs args = layer.moe_args(trial);
    args.scratch = trial.scratch(scratch_bytes(args));
    trial.run([&](auto stream) { call_op(stream, args); });
    trial.expect_close_after_gemm(args.out.as<T>(), exact);
  });
}

TEST(SmallStack, EveryOpRuns) {
#ifdef __has_feature
#if __has_feature(address_sanitizer)
  GTEST_SKIP() << "ASan pads every local, so that one frame of cumprod fills the stack";
#endif
#endif
  if (const auto reason = lf::testing::reason_to_skip(Backend::kCpu)) GTEST_SKIP() << *reason;
  on_small_stack([] {
    for_each_float_type([]<class T>(T) {
      compare(Backend::kCpu, [](Trial& trial) {
        Scene scene(trial, 1, {});
        call_each_op(scene, lf::kDTypeOf<T>);
      });
      call_layer<T>();
    });
  });
}

}  // namespace
