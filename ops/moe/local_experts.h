#pragma once

#include <lanefuse/ops/memory/any.h>
#include <lanefuse/ops/moe/indices.h>

// From the experts that tokens chose to those held here, for the ops that group pairs by them.

namespace lanefuse::detail {

using ExpertIdTypes = DTypeSet<int32_t, int64_t>;

/// Reads each pair's local expert. Any other value than that or kSkipped is wrong.
class LocalExpertRead {
 public:
  /// Refuses wrong entries where the host can see them.
  LocalExpertRead(const char* op, const ConstAnyView& topk_ids, const ConstAnyView& expert_map,
                  int64_t experts, int64_t local_experts)
      : ids_(topk_ids), expert_map_(read_as<int32_t>(expert_map).view), experts_(experts) {
    if (expert_map.is_given()) check_indices(op, "expert_map", expert_map_, local_experts);
    ExpertIdTypes::dispatch(topk_ids.dtype(),
                            [&]<class Id>(Id) { check_indices(op, "topk_ids", topk_ids.as<Id>(), experts); });
  }

  [[nodiscard]] LF_FN Extent extent() const { return ids_.extent(); }
  [[nodiscard]] LF_FN int32_t exec(Position pair) const {
    const int64_t id = ids_.exec(pair);
    if (!is_below(id, experts_)) return id == kSkipped ? kSkipped : kWrong;
    return expert_map_.data() == nullptr ? static_cast<int32_t>(id) : expert_map_[{id}];
  }
  [[nodiscard]] LF_FN const void* first_address(Position pair) const { return ids_.first_address(pair); }

 private:
  WideningRead<int32_t, int64_t> ids_;
  View<const int32_t> expert_map_;
  int64_t experts_;
};

/// Takes each pair's row from a partition, which places neither the skipped pairs nor the wrong ones.
struct RowOfPairWrite {
  LocalExpertRead experts;
  View<int32_t> rows;

  [[nodiscard]] LF_FN Extent extent() const { return rows.extent(); }
  LF_FN void exec(Position pair, int32_t row) const {
    rows[pair] = row >= 0 || experts.exec(pair) == kSkipped ? row : kWrong;
  }
};

}  // namespace lanefuse::detail
