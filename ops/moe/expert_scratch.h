#pragma once

#include <lanefuse/core/data/scratch_parts.h>
#include <lanefuse/ops/linear/quantized_rows.h>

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
  std::optional<Scratch> quantized_rows;  // Of each product in turn.
};

/// `choices` is tokens by top_k. The rows have w_down's dtype, or if that is quantised hidden's. Without
/// either, there is room for any.
ExpertScratch take_expert_scratch(ScratchParts& parts, const Extent& choices, const auto& args) {
  const Extent weights = args.w_down.extent();
  const int64_t pairs = choices.elements();
  const bool is_known = !args.w_down.quantized() || args.hidden.is_given();
  const DType dtype = !args.w_down.quantized() ? args.w_down.dtype()
                      : is_known               ? args.hidden.dtype()
                                               : DType::f16;
  const auto experts = static_cast<int>(std::min<int64_t>(weights.depth, kMaxGroups));
  const int64_t scaled_pairs = dtype == DType::f16 ? pairs : 0;
  const auto take_for_rows = [&] {
    const DType widest = is_known ? dtype : DType::f32;
    return parts.take(std::max(QuantizedRows::scratch_bytes(widest, choices.rows(), weights.height),
                               QuantizedRows::scratch_bytes(widest, pairs, weights.width)));
  };
  return {parts.take(dtype, {pairs, weights.width}),
          parts.take(dtype == DType::f16 ? DType::f32 : dtype, {pairs, weights.height}),
          parts.take(DType::f32, {scaled_pairs, weights.width}),
          parts.take(DType::f32, {scaled_pairs}),
          parts.take(DType::i32, {pairs}),
          parts.take(DType::i32, {pairs}),
          parts.take(DType::i32, {experts}),
          parts.take(DType::i32, {experts}),
          parts.take(partition_scratch_bytes(pairs, experts)),
          args.quantize_input ? std::optional(take_for_rows()) : std::nullopt};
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
