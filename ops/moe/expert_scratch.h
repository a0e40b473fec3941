#pragma once

#include <lanefuse/core/data/scratch_parts.h>

// How fused_experts and fused_moe divide their scratch.

namespace lanefuse::detail {

/// There is a row for each pair of a token and an expert, in the order of the experts.
struct ExpertScratch {
  AnyView activated;  // [pairs, F]
  AnyView results;    // [pairs, H]
  AnyView unrounded;  // In fp16 alone: the activations as floats
  AnyView scales;     // and the scale of each row of them.
  AnyView row_of_pair;
  AnyView token_of_row;
  AnyView sizes;
  AnyView offsets;
  Scratch partition;
};

inline ExpertScratch take_expert_scratch(ScratchParts& parts, int64_t pairs, const ConstAnyView& w_down) {
  const Extent weights = w_down.extent();
  const auto experts = static_cast<int>(std::min<int64_t>(weights.depth, kMaxGroups));
  const int64_t scaled_pairs = w_down.dtype() == DType::f16 ? pairs : 0;
  return {parts.take(w_down.dtype(), {pairs, weights.width}),
          parts.take(w_down.dtype() == DType::f16 ? DType::f32 : w_down.dtype(), {pairs, weights.height}),
          parts.take(DType::f32, {scaled_pairs, weights.width}),
          parts.take(DType::f32, {scaled_pairs}),
          parts.take(DType::i32, {pairs}),
          parts.take(DType::i32, {pairs}),
          parts.take(DType::i32, {experts}),
          parts.take(DType::i32, {experts}),
          parts.take(partition_scratch_bytes(pairs, experts))};
}

/// What fused_moe's top-k leaves for the experts.
struct RoutingScratch {
  AnyView weights;
  AnyView ids;
};

inline RoutingScratch take_routing_scratch(ScratchParts& parts, const Dims& tokens_by_choices) {
  return {parts.take(DType::f32, tokens_by_choices), parts.take(DType::i32, tokens_by_choices)};
}

}  // namespace lanefuse::detail
