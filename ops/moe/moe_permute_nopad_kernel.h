#pragma once

#include <lanefuse/core/execution_model/execute_partition.h>
#include <lanefuse/core/execution_model/execute_rows.h>
#include <lanefuse/core/execution_model/shipped_op.h>
#include <lanefuse/ops/moe/local_experts.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>

namespace lanefuse::detail {

/// Writes each expert's range in the forms that grouped GEMMs take.
struct ExpertRangeWrite {
  View<int32_t> offsets;
  View<int32_t> sizes;
  View<int64_t> bounds;

  [[nodiscard]] LF_FN Extent extent() const { return sizes.extent(); }
  LF_FN void exec(Position expert, Group group) const {
    offsets[expert] = group.start;
    sizes[expert] = group.size;
    bounds[{expert.x + 1}] = group.start + group.size;
    if (expert.x == 0) bounds[expert] = 0;
  }
};

/// Reads a token once and writes it to each of its rows.
template <class T>
struct ScatterToken {
  static constexpr RowKind kKind = RowKind::kColumnwise;

  LF_FN void exec(auto& row, auto hidden, auto fwd_idx, auto used_rows, auto perm_h) const {
    const auto token = row.keep(row.load(hidden));
    const int64_t used = used_rows[0];
    // Several indices at once, since a load can't pass a store.
    constexpr int kAtOnce = 4;
    for (int64_t k = 0; k < fwd_idx.size; k += kAtOnce) {
      with_indices<kAtOnce>([&](auto... i) {
        const std::array rows{(fwd_idx.contains(k + i) ? fwd_idx[k + i] : -1)...};
        (row.store(perm_h[rows[i]], token), ...);
      });
    }
    // There are as many rows as pairs, so each token clears those that have its pairs' numbers.
    const int64_t end = (row.index() + 1) * fwd_idx.size;
    for (int64_t unused = lanefuse::max(used, end - fwd_idx.size); unused < end; ++unused)
      row.store(perm_h[unused], T{});
  }
};

template <>
struct Definition<MoePermuteNopadArgs> {
  static constexpr const char* kName = "moe_permute_nopad";

  static void check(const MoePermuteNopadArgs& args) {
    FloatTypes::check(kName, "hidden", args.hidden);
    check_rank(kName, "hidden", args.hidden, 2, "[tokens, hidden size]");
    check_expert_ids(kName, args.topk_ids, args.hidden.shape()[0]);
    const int64_t pairs = args.topk_ids.extent().elements();
    if (pairs > std::numeric_limits<int32_t>::max()) {
      refuse(kName, "topk_ids must have fewer than 2^31 entries, but has shape ", args.topk_ids.shape());
    }
    if (args.num_experts < 1) refuse(kName, "num_experts must be at least 1, but is ", args.num_experts);
    const bool mapped = args.expert_map.is_given();
    if (mapped) check_view(kName, "expert_map", args.expert_map, {args.num_experts}, {DType::i32});
    const int64_t local = mapped ? args.true_sizes.extent().width : args.num_experts;
    if (local < 1 || local > std::min(args.num_experts, kMaxGroups)) {
      refuse(kName, mapped ? "the number of local experts, true_sizes' length," : "num_experts",
             " must be from 1 to ", std::min(args.num_experts, kMaxGroups), ", but is ", local);
    }
    check_view(kName, "perm_h", args.perm_h, {pairs, args.hidden.shape()[1]}, {args.hidden.dtype()});
    check_view(kName, "true_offsets", args.true_offsets, {local}, {DType::i32});
    check_view(kName, "true_sizes", args.true_sizes, {local}, {DType::i32});
    check_view(kName, "expert_first_token_offset", args.expert_first_token_offset, {local + 1}, {DType::i64});
    check_view(kName, "fwd_idx", args.fwd_idx, {pairs}, {DType::i32});
  }
  static auto views(const MoePermuteNopadArgs& args) {
    return std::array{apart("hidden", args.hidden),
                      apart("topk_ids", args.topk_ids),
                      apart("expert_map", args.expert_map),
                      apart("perm_h", args.perm_h),
                      apart("true_offsets", args.true_offsets),
                      apart("true_sizes", args.true_sizes),
                      apart("expert_first_token_offset", args.expert_first_token_offset),
                      apart("fwd_idx", args.fwd_idx)};
  }
  static void dispatch(const MoePermuteNopadArgs& args, const auto& with) {
    FloatTypes::dispatch(args.hidden.dtype(), with);
  }
  template <TF kFusion, class T>
  static void launch(auto stream, const MoePermuteNopadArgs& args, T /*type*/) {
    const int64_t local = args.true_sizes.extent().width;
    const LocalExpertRead experts(kName, args.topk_ids, args.expert_map, args.num_experts, local);
    const View<int32_t> fwd_idx = by_token(args.fwd_idx.as<int32_t>(), args.topk_ids.shape());
    const ExpertRangeWrite ranges{args.true_offsets.as<int32_t>(), args.true_sizes.as<int32_t>(),
                                  args.expert_first_token_offset.as<int64_t>()};
    execute_partition(stream, args.scratch, experts, RowOfPairWrite{experts, fwd_idx}, ranges);
    const View<int64_t> used_rows = ranges.bounds.slice(0, local, local + 1);
    execute_rows<kFusion>(stream, ScatterToken<T>{}, PerThreadRead{args.hidden.as<T>()},
                          PerRow{PerThreadRead{fwd_idx}}, PerRow{PerThreadRead{used_rows}},
                          Table{PerThreadWrite{args.perm_h.as<T>()}});
  }
};

}  // namespace lanefuse::detail
