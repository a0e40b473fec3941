#pragma once

#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/core/execution_model/attention/plan.h>

// How rows of queries, keys and values lie in shared memory, and how cp.async brings them there.

namespace lanefuse::detail::cuda::attention {

/// The first 128 bytes of each of kCount rows, then the next 128 of each, and so on. TMA and wgmma have it
/// so.
template <class T, int kCount, int kColumns>
struct SharedRows {
  static constexpr int kParts = kColumns / kLineElements<T>;
  static constexpr uint32_t kPartBytes = kCount * kLineBytes;
  static constexpr uint32_t kBytes = kParts * kPartBytes;

  Shared first;

  [[nodiscard]] LF_DEVICE Shared place(uint32_t row, uint32_t chunk) const {
    return first + swizzled(row, chunk % kLineChunks) + chunk / kLineChunks * kPartBytes;
  }
};

/// Where a row comes from. A null one is zeros, and one whose page doesn't exist is NaN.
template <class T>
struct Source {
  static constexpr uintptr_t kMissing = 1;

  const T* row = nullptr;

  static LF_DEVICE Source of_query(const AttentionTask& task, const Heads<const T>& queries, int y) {
    return {y < task.rows.size ? task.row_in(queries, task.query(y)) : nullptr};
  }

  static LF_DEVICE Source of_key(const AttentionTask& task, const Heads<const T>& heads, KeyRange readable,
                                 int32_t key) {
    if (!readable.has(key)) return {};
    return at(task, heads, task.batch->place_of(task.index, task.sequence, key));
  }

  static LF_DEVICE Source at(const AttentionTask& task, const Heads<const T>& heads, KeyPlace place) {
    return {task.batch->exists(place) ? heads.row(place.page, place.slot, task.kv_head)
                                      : reinterpret_cast<const T*>(kMissing)};
  }

  [[nodiscard]] LF_DEVICE bool is_missing() const { return reinterpret_cast<uintptr_t>(row) == kMissing; }
};

template <class T>
LF_FN bool has_whole_chunks(const Heads<T>& heads, int64_t size) {
  return heads.column_pitch == 1 && reinterpret_cast<uintptr_t>(heads.data) % kChunkBytes == 0 &&
         (heads.outer_pitch | heads.token_pitch | heads.head_pitch | size) % kChunkElements<T> == 0;
}

template <class T>
bool have_whole_chunks(const AttentionOperands<T>& operands, int64_t size) {
  return has_whole_chunks(operands.q, size) && has_whole_chunks(operands.k, size) &&
         has_whole_chunks(operands.v, size);
}

template <int kColumns, class T>
LF_DEVICE void prefetch_row(const T* row, int size) {
#pragma unroll
  for (int x = 0; x < kColumns; x += kLineElements<T>) prefetch_to_l2(row + x, x < size);
}

/// A warp starts `count` rows from `first_row` on, and each lane brings the source of one. Zeros fill them
/// up.
template <class T, int kCount, int kColumns>
LF_DEVICE void copy_rows(SharedRows<T, kCount, kColumns> to, uint32_t first_row, int count, Source<T> own,
                         const Heads<const T>& heads, int size, auto has_chunks) {
  constexpr int kRowsAtOnce = kWarpSize / kLineChunks;
  const int own_row = static_cast<int>(own_lane()) / kLineChunks;
  const uint32_t chunk = own_lane() % kLineChunks;
  const int x = static_cast<int>(chunk) * kChunkElements<T>;
  const bool is_any_missing = __any_sync(kAllLanes, own.is_missing()) != 0;
  const auto for_each_chunk = [&](int first, const auto& visit) {
    const Source<T> source = Warp{}.from_lane(own, first + own_row);
    const Shared place = to.place(first_row + first + own_row, chunk);
#pragma unroll
    for (int part = 0; part < to.kParts; ++part)
      visit(source, place + part * to.kPartBytes, x + part * kLineElements<T>);
  };
  if (has_chunks && !is_any_missing) {
#pragma unroll 4
    for (int first = 0; first < count; first += kRowsAtOnce) {
      for_each_chunk(first, [&](Source<T> source, Shared place, int column) {
        copy_async(place, source.row + column, source.row != nullptr && column < size);
      });
    }
    return;
  }
#pragma unroll 1
  for (int first = 0; first < count; first += kRowsAtOnce) {
    for_each_chunk(first, [&](Source<T> source, Shared place, int column) {
      const int left = source.row != nullptr ? size - column : 0;
      if (source.is_missing()) {
        chunk_at(place) = {~0U, ~0U, ~0U, ~0U};
      } else if constexpr (std::same_as<decltype(has_chunks), bool>) {
        chunk_at(place) = gathered(source.row + column * heads.column_pitch, heads.column_pitch, left);
      } else {
        copy_async(place, source.row + column, left > 0);
      }
    });
  }
}

}  // namespace lanefuse::detail::cuda::attention
