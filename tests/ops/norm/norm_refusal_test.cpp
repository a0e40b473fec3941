#include "norm_support.h"

// The outputs here are untouchable, so each test also shows that a refused call writes nothing.

namespace {

using lf::detail::join;

NormViews good_views(Trial& trial, const NormTraits& traits) {
  NormViews views{.x = untouchable<bf16>(trial, {4, traits.gated ? 16 : 8})};
  for (int i = 0; i < traits.parameters; ++i) views.parameters[i] = untouchable<bf16>(trial, {8});
  views.out =
      traits.quantizes ? lf::AnyView(untouchable<lf::e4m3>(trial, {4, 8})) : untouchable<bf16>(trial, {4, 8});
  views.scales = untouchable<float>(trial, {4});
  if (traits.adds) {
    views.residual = untouchable<bf16>(trial, {4, 8});
    views.residual_out = untouchable<bf16>(trial, {4, 8});
  }
  return views;
}

LANEFUSE_TEST(NormRefusals, ShapesAndDtypes) {
  for (const TestedNorm& norm : kAllNorms) {
    const NormTraits& traits = norm.traits;
    compare(backend, [&](Trial& trial) {
      const auto refuses = [&](const std::function<void(NormViews&)>& spoil, const std::string& text) {
        NormViews views = good_views(trial, traits);
        spoil(views);
        EXPECT_THAT([&] { norm.run(trial, views); },
                    testing::ThrowsMessage<std::invalid_argument>(testing::AllOf(
                        testing::StartsWith(join(traits.name, ": ")), testing::HasSubstr(text))));
      };
      const auto wide = untouchable<bf16>(trial, {4, 16});
      refuses([&](auto& v) { v.x = untouchable<int32_t>(trial, {4, 8}); },
              "x must have dtype f32 or f16 or bf16, but has i32");
      refuses([&](auto& v) { v.x = untouchable<bf16>(trial, {}); },
              join("x must have shape [..., ", traits.gated ? "2 * N" : "N", "], but has []"));
      refuses([&](auto& v) { v.out = {}; }, "is required");
      refuses([&](auto& v) { v.out = untouchable<float>(trial, {4, 8}); }, "but has f32");
      refuses([&](auto& v) { v.out = {v.out.data(), v.out.dtype(), {8, 4}, v.out.device()}; },
              "must have shape [4, 8], but has [8, 4]");
      refuses(
          [&](auto& v) {
            v.out = {const_cast<void*>(v.x.data()), v.out.dtype(), {4, 8}, {1, 4}, v.out.device()};
          },
          "overlaps x");
      for (int i = 0; i < traits.parameters; ++i) {
        refuses([&](auto& v) { v.parameters[i] = untouchable<bf16>(trial, {7}); },
                traits.modulated ? "must broadcast to x's shape [4, 8], but has [7]"
                                 : "must have shape [8], but has [7]");
        refuses([&](auto& v) { v.parameters[i] = untouchable<fp16>(trial, {8}); },
                "must have dtype bf16 or f32, but has f16");
      }
      if (traits.adds) {
        refuses([&](auto& v) { v.residual = wide; }, "residual must have shape [4, 8], but has [4, 16]");
        refuses([&](auto& v) { v.residual = {}; }, "residual is required");
        refuses([&](auto& v) { v.residual_out = {}; }, "residual_out is required");
      }
      if (traits.gated)
        refuses([&](auto& v) { v.x = wide.slice(1, 0, 15); },
                "x must have shape [..., 2 * N], but has [4, 15]");
      if (traits.quantizes) {
        refuses([&](auto& v) { v.scales = untouchable<float>(trial, {1, 4}); },
                "scales must have one value for each row of x of shape [4, 8], but has shape [1, 4]");
      }
    });
  }
}

LANEFUSE_TEST(NormRefusals, Eps) {
  compare(backend, [&](Trial& trial) {
    const auto refuses = [&](const auto&... op) {
      (expect_op_refusal(
           trial, op.args(good_views(trial, op.traits)), [](auto& a) { a.eps = -1; },
           join(op.traits.name, ": eps must be 0 or more, but is -1")),
       ...);
    };
    refuses(norms::kRms, norms::kLayer, norms::kAddRms, norms::kAddLayer, norms::kAda, norms::kAdaZero,
            norms::kFp8);
  });
}

LANEFUSE_TEST(NormRefusals, Memory) {
  compare(backend, [&](Trial& trial) {
    const auto x = untouchable<bf16>(trial, {4, 8});
    const auto wide = untouchable<bf16>(trial, {4, 16});
    lf::FusedAddRmsNormArgs good = norms::kAddRms.args(good_views(trial, norms::kAddRms.traits));
    good.x = x;
    const auto refuses = [&](const auto& spoil, const char* text) {
      expect_op_refusal(trial, good, spoil, text);
    };
    refuses([&](auto& a) { a.y = a.residual_out; }, "overlaps y");
    refuses([&](auto& a) { a.y = x.flip(0); }, "overlaps x");
    refuses([&](auto& a) { a.y = wide.slice(1, 0, 8), a.residual_out = wide.slice(1, 7, 15); }, "overlaps y");
    refuses([&](auto& a) { a.y = wide.slice(0, 0, 1).slice(1, 0, 8).broadcast_to({4, 8}); },
            "overlaps itself");
    refuses([&](auto& a) { a.x = lf::View<bf16>(x.data(), {4, 8}, lf::Device::cuda(5)); },
            "x is on cuda:5, but the stream is on c");
    refuses([&](auto& a) { a.x = lf::View<bf16>(nullptr, {4, 8}, x.device()); },
            "x has shape [4, 8] but a null pointer");
  });
}

}  // namespace
