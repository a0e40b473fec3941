#pragma once

#include <lanefuse/core/execution_model/call/shipped_op.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>
#include <lanefuse/core/execution_model/row/execute_rows.h>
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
  static void check(const MoePermuteNopadArgs& args) {
    const char* const op = name_of(args);
    if (args.topk_ids.extent().elements() > std::numeric_limits<int32_t>::max())
      refuse(op, "topk_ids must have fewer than 2^31 entries, but has shape ", args.topk_ids.shape());
    const bool mapped = args.expert_map.is_given();
    const int64_t local = mapped ? args.true_sizes.extent().width : args.num_experts;
    if (local < 1 || local > std::min(args.num_experts, kMaxGroups)) {
      refuse(op, mapped ? "the number of local experts, true_sizes' length," : "num_experts",
             " must be from 1 to ", std::min(args.num_experts, kMaxGroups), ", but is ", local);
    }
    check_view(op, "true_offsets", args.true_offsets, {local}, {DType::i32});
  }

  static size_t scratch_bytes(const MoePermuteNopadArgs& args) {
    return partition_scratch_bytes(args.topk_ids.extent().elements(),
                                   std::clamp(args.num_experts, 0, kMaxGroups));
  }

  template <TF kFusion, class T>
  static void launch(auto stream, const MoePermuteNopadArgs& args) {
    const int64_t local = args.true_sizes.extent().width;
    const LocalExpertRead experts(name_of(args), args.topk_ids, args.expert_map, args.num_experts, local);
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
