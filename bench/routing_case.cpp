#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>

#include "../fixtures/router.h"
#include "cases.h"

namespace bench {
namespace {

struct Layer : Router {
  using Router::Router;

  lf::FusedTopKArgs topk_args(auto& arena, const Shared<float>& scores, lf::View<float> weights) const {
    return with_options(arena, lf::FusedTopKArgs{.logits = arena.input({tokens, experts}, scores),
                                                 .weights = weights,
                                                 .ids = arena.template output<int32_t>({tokens, choices})});
  }

  lf::MoePermuteNopadArgs permute_args(auto& arena, lf::ConstAnyView hidden, lf::ConstAnyView ids,
                                       lf::AnyView perm_h) const {
    return arena.with_scratch(
        lf::MoePermuteNopadArgs{.hidden = hidden,
                                .topk_ids = ids,
                                .num_experts = experts,
                                .perm_h = perm_h,
                                .true_offsets = arena.template output<int32_t>({experts}),
                                .true_sizes = arena.template output<int32_t>({experts}),
                                .expert_first_token_offset = arena.template output<int64_t>({experts + 1}),
                                .fwd_idx = arena.template output<int32_t>({pairs()})});
  }
};

}  // namespace

Case routing_case(const Workload& topk, const Workload& permute) {
  const Layer layer(permute);
  Workload all = permute;
  all.op = "topk_permute_unpermute";
  all.bytes = topk.bytes + 2 * permute.bytes;
  return case_of(all, [=]<class T>(T) {
    const auto logits = layer.logits();
    const auto hidden = random<T>(layer.tokens * layer.width, 1);
    const auto prepare = [=](auto& arena) {
      // Renormalised, the output would be the input, whichever experts were chosen.
      const auto first =
          layer.topk_args(arena, logits, arena.template output<float>({layer.tokens, layer.choices}));
      const auto second =
          layer.permute_args(arena, arena.input({layer.tokens, layer.width}, hidden), first.ids,
                             arena.template output<T>({layer.pairs(), layer.width}));
      const lf::MoeUnpermuteArgs third{.rows = second.perm_h,
                                       .fwd_idx = second.fwd_idx,
                                       .weights = first.weights,
                                       .out = arena.template result<T>({layer.tokens, layer.width})};
      return [=, stream = arena.stream] {
        lf::fused_topk(stream, first);
        lf::moe_permute_nopad(stream, second);
        lf::moe_unpermute(stream, third);
      };
    };
    return problem<T>(layer.width, prepare, [=] {
      const reference::Routing routing = layer.route(*layer.logits());
      const auto permuted =
          reference::permute(to_doubles(*hidden), layer.width, routing.ids, layer.choices, layer.experts);
      return reference::unpermute(permuted.rows, layer.width, permuted.fwd_idx, routing.weights,
                                  layer.choices);
    });
  });
}

}  // namespace bench
