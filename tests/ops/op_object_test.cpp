#include <thread>

#include <lanefuse/core/execution_model/call/shipped_op.h>

#include "../shipped_ops.h"

namespace {

/// An op that only counts.
struct ProbeArgs {
  lf::ConstAnyView x;
  int* plans;
  lf::DType* launched;
};

}  // namespace

template <>
struct lanefuse::detail::Signature<ProbeArgs> {
  static inline const Spec kSpec{
      "probe",
      {"N"},
      {{.name = "x", .dtypes = {DType::f32, DType::bf16}, .lengths = {{1, 0, kNone, 0}}}},
      {},
      0};
  using Types = DTypeSet<float, bf16>;
  static auto views(const ProbeArgs& args) { return std::tie(args.x); }
  static std::tuple<> options(const ProbeArgs& /*args*/) { return {}; }
};

template <>
struct lanefuse::detail::Definition<ProbeArgs> {
  static void check(const ProbeArgs& args) { ++*args.plans; }
  template <TF, class T>
  static void launch(auto /*stream*/, const ProbeArgs& args) {
    *args.launched = kDTypeOf<T>;
  }
};

namespace {

using lf::DType;

TEST(Plans, AreBuiltOnceAndBounded) {
  lf::detail::PlanCache cache({});
  std::array<float, 200> memory{};
  int plans = 0;
  const auto call = [&](DType dtype, int64_t length, int offset = 0) {
    DType launched = DType::i8;
    lf::detail::run<TF::ENABLED>(lf::CpuStream{},
                                 ProbeArgs{{&memory[offset], dtype, {length}}, &plans, &launched}, &cache);
    EXPECT_EQ(launched, dtype);
  };
  call(DType::f32, 8);
  call(DType::f32, 8, 1);
  EXPECT_EQ(plans, 1);
  call(DType::bf16, 8);
  call(DType::f32, 8);
  EXPECT_EQ(plans, 2);
  for (int again = 0; again < 2; ++again) expect_refusal([&] { call(DType::i32, 8); }, "x must have dtype");
  EXPECT_EQ(cache.size(), 2);

  for (int64_t length = 100; length < 200; ++length) call(DType::f32, length);
  EXPECT_EQ(cache.size(), 64);
  call(DType::f32, 199);
  EXPECT_EQ(plans, 102);
  call(DType::f32, 8);
  EXPECT_EQ(plans, 103);
}

template <class T>
void normalize(Trial& trial, const lf::RMSNormFwdOp& op, const lf::Dims& shape) {
  const lf::Extent extent = lf::detail::Layout(shape).extent();
  const auto values = random_values<T>(extent.elements());
  const auto x = trial.input(shape, values);
  const auto out = trial.output<T>(shape);
  trial.run([&](auto stream) { op.forward(stream, x, {}, out); });
  trial.expect_close(out, reference::rms_norm(to_doubles(values), Values(extent.width, 1), op.config().eps));
}

LANEFUSE_TEST(OpObjects, InferShapeAndDtypeAtEachCall) {
  compare(backend, [&](Trial& trial) {
    const lf::RMSNormFwdOp op({.eps = 2});
    EXPECT_EQ(op.plan_count(), 0);
    normalize<bf16>(trial, op, {4, 64});
    normalize<bf16>(trial, op, {4, 64});
    EXPECT_EQ(op.plan_count(), 1);
    normalize<bf16>(trial, op, {2, 3, 771});
    normalize<float>(trial, op, {4, 64});
    normalize<bf16>(trial, op, {4, 64});
    EXPECT_EQ(op.plan_count(), 3);
    normalize<fp16>(trial, lf::RMSNormFwdOp({.M = 6, .N = 8, .dtype = DType::f16}), {2, 3, 8});
  });
}

LANEFUSE_TEST(OpObjects, AKnownPlanStillChecksTheCall) {
  compare(backend, [&](Trial& trial) {
    const lf::RMSNormFwdOp op;
    normalize<bf16>(trial, op, {4, 8});
    const auto x = untouchable<bf16>(trial, {4, 8});
    const auto out = untouchable<bf16>(trial, {4, 8});
    const auto weight = untouchable<bf16>(trial, {7});
    trial.run([&](auto stream) {
      expect_refusal([&] { op.forward(stream, x, {}, x.flip(0)); }, "overlaps x");
      expect_refusal([&] { op.forward(stream, x, weight, out); }, "weight must have shape [8], but has [7]");
      expect_refusal([&] { op.forward(stream, x, {}, {}); }, "out is required");
    });
    EXPECT_EQ(op.plan_count(), 1);
  });
}

/// Both get the same outputs, made by `make()`, and must leave the same values in the first.
template <class Make, class ByObject, class ByFunction>
void expect_same(Trial& trial, const Make& make, const ByObject& by_object, const ByFunction& by_function) {
  const auto ours = make();
  const auto theirs = make();
  trial.run([&](auto stream) {
    by_object(stream, ours);
    call_op(stream, by_function(theirs));
  });
  trial.expect_equal(ours, to_doubles(trial.values(theirs)));
}

LANEFUSE_TEST(OpObjects, GiveWhatTheirFunctionsGive) {
  compare(backend, [&](Trial& trial) {
    const auto input = [&](const lf::Dims& shape, unsigned seed) {
      return trial.input(shape, random_values<float>(count_of(shape), seed));
    };
    const auto x = input({4, 8}, 1);
    const auto r = input({4, 8}, 2);
    const auto w = input({8}, 3);
    const auto b = input({8}, 4);
    const auto sum = trial.output<float>({4, 8});
    const auto like_x = [&] { return trial.output<float>({4, 8}); };
    const lf::RmsNormConfig rms{.eps = 2, .weight_offset = 1};
    const lf::LayerNormConfig layer{.eps = 2};
    expect_same(
        trial, like_x, [&](auto s, auto y) { lf::RMSNormFwdOp(rms).forward(s, x, w, y); },
        [&](auto y) { return lf::RmsNormArgs{x, w, y, 2, 1}; });
    expect_same(
        trial, like_x, [&](auto s, auto y) { lf::FusedAddRMSNormFwdOp(rms).forward(s, x, r, w, y, sum); },
        [&](auto y) { return lf::FusedAddRmsNormArgs{x, r, w, y, sum, 2, 1}; });
    expect_same(
        trial, like_x, [&](auto s, auto y) { lf::LayerNormFwdOp(layer).forward(s, x, w, b, y); },
        [&](auto y) { return lf::LayerNormArgs{x, w, b, y, 2}; });
    expect_same(
        trial, like_x,
        [&](auto s, auto y) { lf::FusedAddLayerNormFwdOp(layer).forward(s, x, r, w, b, y, sum); },
        [&](auto y) { return lf::FusedAddLayerNormArgs{x, r, w, b, y, sum, 2}; });
    expect_same(
        trial, like_x, [&](auto s, auto y) { lf::AdaLayerNormFwdOp(layer).forward(s, x, r, b, y); },
        [&](auto y) { return lf::AdaLayerNormArgs{x, r, b, y, 2}; });
    expect_same(
        trial, like_x, [&](auto s, auto y) { lf::AdaLayerNormZeroFwdOp(layer).forward(s, x, r, b, w, y); },
        [&](auto y) { return lf::AdaLayerNormZeroArgs{x, r, b, w, y, 2}; });

    const lf::CumsumFwdOp cumsum({.M = 8, .N = 4, .dim = 0, .exclusive = true});
    const auto segments = trial.input<int32_t>({4}, {0, 0, 1, 1});
    const auto scratch = trial.scratch(cumsum.scratch_bytes(x, segments));
    expect_same(
        trial, like_x, [&](auto s, auto y) { cumsum.forward(s, x, y, scratch, segments); },
        [&](auto y) { return lf::CumsumArgs{x, y, 0, true, false, segments, scratch}; });
    expect_same(
        trial, like_x, [&](auto s, auto y) { lf::CumprodFwdOp({.reverse = true}).forward(s, x, y); },
        [&](auto y) { return lf::CumprodArgs{x, y, -1, false, true}; });
  });
}

LANEFUSE_TEST(OpObjects, RouteTokens) {
  const lf::FusedTopKOp topk({.top_k = 2, .scoring_func = lf::ScoringFunc::kSigmoid, .renormalize = true});
  const lf::MoePermuteNopadFwdOp permute({.top_k = 2, .hidden_size = 8, .num_experts = 4});
  const lf::MoeUnpermuteFwdOp unpermute({.routed_scaling_factor = 3});
  for (const int64_t tokens : {3, 400, 3}) {
    const auto logits = random_values<float>(tokens * 4, 1);
    const auto hidden = random_values<float>(tokens * 8, 2);
    const reference::Routing routing = reference::top_k(to_doubles(logits), 4, 2, true, true);
    Values tripled = to_doubles(hidden);
    for (double& value : tripled) value *= 3;
    run_alone(backend, [&](Trial& trial) {
      const auto weights = trial.output<float>({tokens, 2});
      const auto ids = trial.output<int32_t>({tokens, 2});
      const auto rows = trial.output<float>({2 * tokens, 8});
      const auto sizes = trial.output<int32_t>({4});
      const auto fwd_idx = trial.output<int32_t>({2 * tokens});
      const auto out = trial.output<float>({tokens, 8});
      trial.run([&](auto stream) {
        topk.forward(stream, trial.input({tokens, 4}, logits), weights, ids);
        permute.forward(stream, trial.input({tokens, 8}, hidden), ids, rows, trial.output<int32_t>({4}),
                        sizes, trial.output<int64_t>({5}), fwd_idx,
                        trial.scratch(permute.scratch_bytes(ids)));
        unpermute.forward(stream, rows, fwd_idx, weights, out);
      });
      trial.expect_close(weights, routing.weights);
      trial.expect_equal(sizes, reference::permute(to_doubles(hidden), 8, routing.ids, 2, 4).sizes);
      trial.expect_close(out, tripled);
    });
  }
  EXPECT_THAT((std::array{topk.plan_count(), permute.plan_count(), unpermute.plan_count()}),
              testing::Each(2));
}

LANEFUSE_TEST(OpObjects, ABrokenCommitmentShowsBothValues) {
  compare(backend, [&](Trial& trial) {
    const auto x = untouchable<bf16>(trial, {4, 8});
    const auto y = untouchable<bf16>(trial, {4, 8});
    const auto ids = untouchable<int32_t>(trial, {4, 2});
    const auto pairs = untouchable<float>(trial, {4, 2});
    trial.run([&](auto s) {
      const auto norm = [&](const lf::LayerNormConfig& config) {
        return [=] { lf::LayerNormFwdOp(config).forward(s, x, {}, {}, y); };
      };
      expect_refusal(norm({.M = 2}), "LayerNormFwdOp: M is committed to 2, but is 4 for x of shape [4, 8]");
      expect_refusal(norm({.N = 4096}), "N is committed to 4096, but is 8");
      expect_refusal(norm({.dtype = DType::f16}), "dtype is committed to f16, but is bf16");

      const auto scan = [&](const lf::ScanConfig& config) {
        return [=] { lf::CumprodFwdOp(config).forward(s, x, y); };
      };
      expect_refusal(scan({.M = 4, .dim = 0}), "CumprodFwdOp: M is committed to 4, but is 8");
      expect_refusal(scan({.N = 8, .dim = 0}), "N is committed to 8, but is 4");
      expect_refusal(scan({.dtype = DType::i64}), "dtype is committed to i64, but is bf16");
      expect_refusal(scan({.dim = 2}), "cumprod: dim 2 is out of range");

      const auto topk = [&](const lf::FusedTopKConfig& config) {
        return [=] { lf::FusedTopKOp(config).forward(s, x, {}, {}); };
      };
      expect_refusal(topk({.num_tokens = 1}),
                     "FusedTopKOp: num_tokens is committed to 1, but is 4 for logits");
      expect_refusal(topk({.num_experts = 256}), "num_experts is committed to 256, but is 8");
      expect_refusal(topk({.dtype = DType::f32}), "dtype is committed to f32, but is bf16");

      const auto both = [&](const auto& set, const char* text) {
        lf::MoePermuteNopadConfig permute;
        lf::MoeUnpermuteConfig unpermute;
        set(permute);
        set(unpermute);
        expect_refusal([&] { lf::MoePermuteNopadFwdOp(permute).forward(s, x, ids, {}, {}, {}, {}, {}); },
                       text);
        expect_refusal([&] { lf::MoeUnpermuteFwdOp(unpermute).forward(s, x, {}, pairs, y); }, text);
      };
      both([](auto& c) { c.num_tokens = 5; }, "FwdOp: num_tokens is committed to 5, but is 4");
      both([](auto& c) { c.top_k = 8; }, "FwdOp: top_k is committed to 8, but is 2");
      both([](auto& c) { c.hidden_size = 7168; }, "FwdOp: hidden_size is committed to 7168, but is 8");
      both([](auto& c) { c.dtype = DType::f16; }, "FwdOp: dtype is committed to f16, but is bf16");
    });
  });
}

LANEFUSE_TEST(OpObjects, ThreadsShareOne) {
  const lf::RMSNormFwdOp op;
  std::vector<std::thread> threads(4);
  for (int64_t number = 0; number < std::ssize(threads); ++number) {
    threads[number] = std::thread([&, number] {
      // More shapes than the cache holds, so that plans are dropped while others use them.
      for (int64_t call = 0; call < 200; ++call) {
        EXPECT_NO_THROW(run_alone(
            backend, [&](Trial& trial) { normalize<float>(trial, op, {2, 1 + (call + number) % 100}); }));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(op.plan_count(), 64);
}

}  // namespace
