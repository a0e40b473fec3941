#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "case_parts.h"

namespace bench {
namespace {

constexpr int kExperts = 256;
constexpr int kChoices = 8;
constexpr int64_t kTopKBytesPerToken = kExperts * 4 + kChoices * 8;

Shared<float> random_logits(int64_t tokens) { return random<float>(tokens * kExperts, 7); }

reference::Routing route(const Shared<float>& logits, bool renormalize = true) {
  return reference::top_k(to_doubles(*logits), kExperts, kChoices, false, renormalize);
}

template <class T>
Shared<T> converted(const Values& values) {
  return share(std::vector<T>(values.begin(), values.end()));
}

lf::FusedTopKArgs topk_args(auto& arena, int64_t tokens, const Shared<float>& logits,
                            lf::View<float> weights) {
  return {.logits = arena.input({tokens, kExperts}, logits),
          .weights = weights,
          .ids = arena.template output<int32_t>({tokens, kChoices}),
          .top_k = kChoices,
          .renormalize = true};
}

lf::MoePermuteNopadArgs permute_args(auto& arena, lf::ConstAnyView hidden, lf::ConstAnyView ids,
                                     lf::AnyView perm_h) {
  return arena.with_scratch(
      lf::MoePermuteNopadArgs{.hidden = hidden,
                              .topk_ids = ids,
                              .num_experts = kExperts,
                              .perm_h = perm_h,
                              .true_offsets = arena.template output<int32_t>({kExperts}),
                              .true_sizes = arena.template output<int32_t>({kExperts}),
                              .expert_first_token_offset = arena.template output<int64_t>({kExperts + 1}),
                              .fwd_idx = arena.template output<int32_t>({ids.extent().elements()})});
}

}  // namespace

Case fused_add_rms_norm_case(int64_t rows, int64_t width, lf::DType dtype) {
  return named(
      "norm/fused_add_rms_norm", rows, width, dtype, bytes_of((4 * rows + 1) * width, dtype),
      [=]<class T>(T) {
        const auto x = random<T>(rows * width, 1);
        const auto residual = random<T>(rows * width, 2);
        const auto weight = random<T>(width, 3);
        const auto prepare = [=](auto& arena) {
          const lf::FusedAddRmsNormArgs args{.x = arena.input({rows, width}, x),
                                             .residual = arena.input({rows, width}, residual),
                                             .weight = arena.input({width}, weight),
                                             .y = arena.template result<T>({rows, width}),
                                             .residual_out = arena.template output<T>({rows, width})};
          return [args, stream = arena.stream] { lf::fused_add_rms_norm(stream, args); };
        };
        return problem<T>(width, prepare, [=] {
          const reference::Format format = dtype == lf::DType::f32 ? reference::kF32 : reference::kBf16;
          return reference::rms_norm(reference::rounded_sum(to_doubles(*x), to_doubles(*residual), format),
                                     to_doubles(*weight));
        });
      });
}

Case cumsum_case(int64_t rows, int64_t width, lf::DType dtype) {
  return named("scan/cumsum", rows, width, dtype, bytes_of(2 * rows * width, dtype), [=]<class T>(T) {
    const auto x = random<T>(rows * width, 1);
    const auto prepare = [=](auto& arena) {
      const auto args = arena.with_scratch(
          lf::CumsumArgs{.x = arena.input({rows, width}, x), .out = arena.template result<T>({rows, width})});
      return [args, stream = arena.stream] { lf::cumsum(stream, args); };
    };
    return problem<T>(width, prepare, [=] { return reference::cumsum(to_doubles(*x), width); });
  });
}

Case fused_topk_case(int64_t tokens) {
  return named("moe/fused_topk", tokens, kExperts, lf::DType::f32, tokens * kTopKBytesPerToken,
               [=](auto /*type*/) {
                 const auto logits = random_logits(tokens);
                 const auto prepare = [=](auto& arena) {
                   const auto args =
                       topk_args(arena, tokens, logits, arena.template result<float>({tokens, kChoices}));
                   return [args, stream = arena.stream] { lf::fused_topk(stream, args); };
                 };
                 return problem<float>(kChoices, prepare, [=] { return route(logits).weights; });
               });
}

Case permute_case(int64_t tokens, int64_t width, lf::DType dtype) {
  return named(
      "moe/moe_permute_nopad", tokens, width, dtype, bytes_of((kChoices + 1) * tokens * width, dtype),
      [=]<class T>(T) {
        const auto hidden = random<T>(tokens * width, 1);
        const auto ids = converted<int32_t>(route(random_logits(tokens)).ids);
        const auto prepare = [=](auto& arena) {
          const auto args =
              permute_args(arena, arena.input({tokens, width}, hidden), arena.input({tokens, kChoices}, ids),
                           arena.template result<T>({tokens * kChoices, width}));
          return [args, stream = arena.stream] { lf::moe_permute_nopad(stream, args); };
        };
        return problem<T>(width, prepare, [=] {
          return reference::permute(to_doubles(*hidden), width, to_doubles(*ids), kChoices, kExperts).rows;
        });
      });
}

Case unpermute_case(int64_t tokens, int64_t width, lf::DType dtype) {
  return named("moe/moe_unpermute", tokens, width, dtype, bytes_of((kChoices + 1) * tokens * width, dtype),
               [=]<class T>(T) {
                 const auto rows = random<T>(tokens * kChoices * width, 1);
                 const auto weights = random<float>(tokens * kChoices, 2);
                 Values order(weights->size());
                 std::iota(order.begin(), order.end(), 0);
                 std::shuffle(order.begin(), order.end(), std::mt19937(3));
                 const auto prepare = [=](auto& arena) {
                   const lf::MoeUnpermuteArgs args{
                       .rows = arena.input({tokens * kChoices, width}, rows),
                       .fwd_idx = arena.input({tokens * kChoices}, converted<int32_t>(order)),
                       .weights = arena.input({tokens, kChoices}, weights),
                       .out = arena.template result<T>({tokens, width})};
                   return [args, stream = arena.stream] { lf::moe_unpermute(stream, args); };
                 };
                 return problem<T>(width, prepare, [=] {
                   return reference::unpermute(to_doubles(*rows), width, order, to_doubles(*weights),
                                               kChoices);
                 });
               });
}

Case routing_case(int64_t tokens, int64_t width, lf::DType dtype) {
  const int64_t bytes = tokens * kTopKBytesPerToken + 2 * bytes_of((kChoices + 1) * tokens * width, dtype);
  return named("moe/topk_permute_unpermute", tokens, width, dtype, bytes, [=]<class T>(T) {
    const auto logits = random_logits(tokens);
    const auto hidden = random<T>(tokens * width, 1);
    const auto prepare = [=](auto& arena) {
      auto topk = topk_args(arena, tokens, logits, arena.template output<float>({tokens, kChoices}));
      topk.renormalize = false;  // Or the output would be the input, whichever experts were chosen.
      const auto permute = permute_args(arena, arena.input({tokens, width}, hidden), topk.ids,
                                        arena.template output<T>({tokens * kChoices, width}));
      const lf::MoeUnpermuteArgs unpermute{.rows = permute.perm_h,
                                           .fwd_idx = permute.fwd_idx,
                                           .weights = topk.weights,
                                           .out = arena.template result<T>({tokens, width})};
      return [=, stream = arena.stream] {
        lf::fused_topk(stream, topk);
        lf::moe_permute_nopad(stream, permute);
        lf::moe_unpermute(stream, unpermute);
      };
    };
    return problem<T>(width, prepare, [=] {
      const reference::Routing routing = route(logits, false);
      const auto permuted = reference::permute(to_doubles(*hidden), width, routing.ids, kChoices, kExperts);
      return reference::unpermute(permuted.rows, width, permuted.fwd_idx, routing.weights, kChoices);
    });
  });
}

}  // namespace bench
