#pragma once

#include <lanefuse/backends/cuda/gemm/lines.h>
#include <lanefuse/core/execution_model/attention/plan.h>

// How a tile's queries, keys and values reach shared memory.

namespace lanefuse::detail::cuda::attention {

inline constexpr int kWarpRows = 16;

/// For heads of up to kColumns. Each size fits the 99 KB of shared memory that all supported GPUs have.
template <class Element, int kWidth>
struct Shape {
  using T = Element;
  static constexpr int kColumns = kWidth;
  static constexpr int kParts = kColumns / kLineElements<T>;
  static constexpr uint32_t kRowBytes = kParts * kLineBytes;
  static constexpr int kWarps = kRowBytes > 512 ? 2 : 4;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kRows = kWarps * kWarpRows;
  static constexpr int kStageKeys = HalfFloat<T> && kColumns <= 128 ? 64 : kFloatChain;
  static constexpr int kBlockStages = kKeyBlock / kStageKeys;  ///< Of keys, and as many of values.
  static constexpr int kStages = kRowBytes > 512 ? 2 : 3;
  static constexpr uint32_t kStageBytes = kStageKeys * kRowBytes;
  static constexpr uint32_t kSharedBytes = kRows * kRowBytes + kStages * kStageBytes;

  static LF_DEVICE Shared place(Shared first, uint32_t row, uint32_t chunk) {
    return first + swizzled<kParts>(row, chunk % kLineChunks) + chunk / kLineChunks * kLineBytes;
  }
};

/// Where a row comes from. A null one is zeros, and a missing one NaN.
template <class T>
struct Source {
  const T* row;
  bool is_missing;
};

template <class T>
LF_DEVICE bool has_whole_chunks(const Heads<const T>& heads, int size) {
  return heads.column_pitch == 1 && reinterpret_cast<uintptr_t>(heads.data) % kChunkBytes == 0 &&
         (heads.outer_pitch | heads.token_pitch | heads.head_pitch | size) % kChunkElements<T> == 0;
}

/// Starts this thread's share of kCount rows. Zeros fill up each of them.
template <class Shape, int kCount, class T>
LF_DEVICE void load_rows(Shared to, const Heads<const T>& heads, int size, const auto& source_of) {
  const bool is_wide = has_whole_chunks(heads, size);
#pragma unroll 1
  for (uint32_t row = threadIdx.x / kLineChunks; row < kCount; row += Shape::kThreads / kLineChunks) {
    const Source<T> source = source_of(static_cast<int>(row));
#pragma unroll
    for (int part = 0; part < Shape::kParts; ++part) {
      const int chunk = part * kLineChunks + static_cast<int>(threadIdx.x % kLineChunks);
      const int x = chunk * kChunkElements<T>;
      const int left = source.row != nullptr ? size - x : 0;
      const Shared place = Shape::place(to, row, chunk);
      if (source.is_missing) {
        chunk_at(place) = {~0U, ~0U, ~0U, ~0U};
      } else if (is_wide) {
        copy_async(place, left > 0 ? source.row + x : heads.data, left > 0);
      } else {
        chunk_at(place) = gathered(source.row + x * heads.column_pitch, heads.column_pitch, left);
      }
    }
  }
}

/// A ring of stages, through which each block's keys pass, and then its values. All threads make each call.
template <class Shape>
class KeyStages {
  using T = typename Shape::T;

 public:
  /// It loads the queries too. Blocks go by their first position, and `span.end` or more is none.
  LF_DEVICE KeyStages(Shared memory, const AttentionTask& task, const AttentionOperands<T>& operands,
                      KeyRange span, int32_t first_block)
      : task_(task), operands_(operands), span_(span), first_(memory + Shape::kRows * Shape::kRowBytes) {
    load_rows<Shape, Shape::kRows>(memory, operands.q, size(), [&](int y) {
      return Source<T>{y < task.rows.size ? task.row_in(operands.q, task.query(y)) : nullptr, false};
    });
#pragma unroll 1
    for (int step = 0; step < Shape::kStages - 1; ++step) load(step, first_block, step);
  }

  /// Waits for a block's next stage. The one before it is given up, for a later one.
  LF_DEVICE Shared take(int32_t block, int step, int32_t next_block) {
    constexpr int kSteps = 2 * Shape::kBlockStages;
    cute::cp_async_wait<Shape::kStages - 2>();
    __syncthreads();
    const int taken = stage_;
    const int ahead = step + Shape::kStages - 1;
    load((taken + Shape::kStages - 1) % Shape::kStages, ahead < kSteps ? block : next_block, ahead % kSteps);
    stage_ = (taken + 1) % Shape::kStages;
    return first_ + taken * Shape::kStageBytes;
  }

  /// Whether a block's stage, counted among those of keys or of values, holds any key of the span.
  [[nodiscard]] LF_DEVICE bool is_used(int32_t block, int part) const {
    const int32_t first = block + part * Shape::kStageKeys;
    return first < span_.end && first + Shape::kStageKeys > span_.begin;
  }

  /// Before the memory is used again.
  static LF_DEVICE void finish() {
    cute::cp_async_wait<0>();
    __syncthreads();
  }

 private:
  [[nodiscard]] LF_DEVICE int size() const { return static_cast<int>(task_.batch->size); }

  LF_DEVICE void load(int stage, int32_t block, int step) const {
    const int part = step % Shape::kBlockStages;
    const Heads<const T>& heads = step < Shape::kBlockStages ? operands_.k : operands_.v;
    if (is_used(block, part)) {
      load_rows<Shape, Shape::kStageKeys>(first_ + stage * Shape::kStageBytes, heads, size(), [&](int row) {
        const int32_t key = block + part * Shape::kStageKeys + row;
        if (!span_.has(key)) return Source<T>{nullptr, false};
        const KeyPlace place = task_.batch->place_of(task_.index, task_.sequence, key);
        if (!task_.batch->exists(place)) return Source<T>{nullptr, true};
        return Source<T>{heads.row(place.page, place.slot, task_.kv_head), false};
      });
    }
    cute::cp_async_fence();
  }

  const AttentionTask& task_;
  const AttentionOperands<T>& operands_;
  KeyRange span_;
  Shared first_;
  int stage_ = 0;
};

}  // namespace lanefuse::detail::cuda::attention
