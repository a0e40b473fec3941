#pragma once

#include <utility>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

// How fused_experts and fused_moe divide their scratch.

namespace lanefuse::detail {

/// Hands out a scratch part by part. Without memory, it only adds up their sizes.
class ScratchParts {
 public:
  explicit ScratchParts(const Scratch& scratch = {}) : scratch_(scratch) {}

  AnyView take(DType dtype, const Dims& shape) {
    const auto bytes = static_cast<size_t>(Layout(shape).extent().elements()) * size_of(dtype);
    return {advance(bytes), dtype, shape, scratch_.device()};
  }
  Scratch take(size_t bytes) { return {advance(bytes), {static_cast<int64_t>(bytes)}, scratch_.device()}; }

  [[nodiscard]] size_t used() const { return used_; }

 private:
  std::byte* advance(size_t bytes) {
    constexpr size_t kCacheLine = 128;
    const size_t start = std::exchange(used_, used_ + ceil_div(bytes, kCacheLine) * kCacheLine);
    return scratch_.data() != nullptr ? scratch_.data() + start : nullptr;
  }

  Scratch scratch_;
  size_t used_ = 0;
};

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
