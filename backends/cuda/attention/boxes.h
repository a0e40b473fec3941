#pragma once

#include <numeric>

#include <lanefuse/backends/cuda/attention/loading.h>
#include <lanefuse/backends/cuda/gemm/hopper_parts.h>

// How TMA brings rows to shared memory. What it can't take comes by copy_rows().

namespace lanefuse::detail::cuda::attention {

/// Gives false for strides that don't go forward, which TMA doesn't take.
inline bool describe(CUtensorMap& map, const void* data, const std::array<int64_t, 4>& extents,
                     std::array<int64_t, 3> pitches, int64_t box_rows, int64_t box_planes) {
  for (size_t i = 0; i < pitches.size(); ++i) {
    if (extents[i + 1] == 1) pitches[i] = extents[0];
    if (pitches[i] <= 0 || extents[i + 1] == 0 || !std::in_range<int32_t>(extents[i + 1])) return false;
  }
  map = tensor_map<4>(data, extents, pitches, static_cast<int>(box_rows), static_cast<int>(box_planes));
  return true;
}

/// Each part of some rows, from these indices along the outer dimensions.
template <class Rows>
LF_DEVICE void load_box(const CUtensorMap& map, std::byte* to, uint64_t* full, int3 from) {
#pragma unroll
  for (int part = 0; part < Rows::kParts; ++part) {
    cute::SM90_TMA_LOAD_4D::copy(&map, full, static_cast<uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL),
                                 to + part * Rows::kPartBytes, part * kLineElements<bf16>, from.x, from.y,
                                 from.z);
  }
}

inline constexpr int kKeys = 0;
inline constexpr int kValues = 1;

struct CacheBoxes {
  CUtensorMap maps[2];  ///< For kKeys and kValues.
  int keys = 0;         ///< In a box, or 0 for no maps.

  template <class T>
  static CacheBoxes of(const AttentionBatch& batch, const AttentionOperands<T>& operands) {
    CacheBoxes boxes{};
    const int keys = batch.page_table.present ? std::gcd(batch.page_size, kKeyBlock) : kKeyBlock;
    const auto describe_one = [&](int kind, const Heads<const T>& heads) {
      return describe(boxes.maps[kind], heads.data,
                      {batch.size, batch.page_size, batch.kv_heads, batch.pages},
                      {heads.token_pitch, heads.head_pitch, heads.outer_pitch}, keys, 1);
    };
    // The swizzle repeats after 8 rows.
    if (keys >= 8 && describe_one(kKeys, operands.k) && describe_one(kValues, operands.v)) boxes.keys = keys;
    return boxes;
  }

  /// Whether a box from this place on lies within a page.
  [[nodiscard]] LF_DEVICE bool fits(const AttentionBatch& batch, KeyPlace place) const {
    return batch.exists(place) && place.slot + keys <= batch.page_size;
  }

  static LF_DEVICE int3 corner(const AttentionTask& task, KeyPlace place) {
    return {place.slot, task.kv_head, static_cast<int32_t>(place.page)};
  }
};

}  // namespace lanefuse::detail::cuda::attention
