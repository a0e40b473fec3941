#pragma once

#include <lanefuse/backends/cpu/gemm/panel.h>
#include <lanefuse/core/execution_model/attention/plan.h>

// A block of keys or of values, as the weights of a GEMM's Unit.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The whole steps that hold these keys.
inline KeyRange in_whole_steps(KeyRange keys) {
  return {keys.begin / kStep * kStep, ceil_div(keys.end, kStep) * kStep};
}

/// `count` elements, and then zeros up to `width`.
template <class T>
LF_FN void copy_padded(const T* from, int64_t pitch, int count, T* to, int width) {
  if (pitch == 1) {
    std::copy_n(from, count, to);
  } else {
    for (int x = 0; x < count; ++x) to[x] = from[x * pitch];
  }
  std::fill(to + count, to + width, T{});
}

template <class T>
class KeyBlock {
 public:
  KeyBlock(const Heads<const T>& heads, int size) : heads_(heads), size_(size) {}

  /// Moves on to these keys, which lie in one block. Until they are used, advance() prefetches them.
  void find(const AttentionTask& task, KeyRange keys, int advances) {
    const AttentionBatch& batch = *task.batch;
    keys_ = keys;
    for (int32_t key = keys.begin; key < keys.end;) {
      const KeyPlace place = batch.place_of(task.index, task.sequence, key);
      const int count = std::min(keys.end - key, batch.page_size - place.slot);
      const T* const first = heads_.row(place.page, place.slot, task.kv_head);
      const int64_t pitch = heads_.token_pitch;
      std::generate_n(&rows_[key % kKeyBlock], count, [&, i = 0]() mutable { return first + i++ * pitch; });
      key += count;
    }
    task_ = &task;
    prefetched_ = keys.begin;
    quota_ = ceil_div(keys.end - keys.begin, advances);
  }

  LF_FN void advance() {
    constexpr uintptr_t kLine = 64;
    for (const int32_t end = std::min(keys_.end, prefetched_ + quota_); prefetched_ < end; ++prefetched_) {
      const auto row = reinterpret_cast<uintptr_t>(row_of(prefetched_));
      for (uintptr_t at = row / kLine * kLine; at < row + size_ * sizeof(T); at += kLine)
        __builtin_prefetch(reinterpret_cast<const void*>(at));  // NOLINT(performance-no-int-to-ptr)
    }
  }

  /// Calls `visit(offset, slab)` for runs of whole steps, with a line for each key. Offsets count from the
  /// first step. Steps that can't be read where they lie are copied between zeros.
  void for_each_run(const auto& visit) {
    const KeyRange whole = in_whole_steps(keys_);
    for (int32_t key = whole.begin; key < whole.end;) {
      int32_t end = key + direct_keys(key);
      if (end > key) {
        visit(key - whole.begin, Slab<T>{row_of(key), {1, heads_.token_pitch}, end - key, size_});
      } else {
        do end += kStep;
        while (end < whole.end && direct_keys(end) == 0);
        visit(key - whole.begin, copied({key, end}));
      }
      key = end;
    }
  }

 private:
  [[nodiscard]] LF_FN const T* row_of(int32_t key) const {
    return rows_[static_cast<uint32_t>(key) % kKeyBlock];
  }

  /// How many from the start of a step on are whole steps in one page.
  [[nodiscard]] int direct_keys(int32_t key) const {
    if (!keys_.has(key) || heads_.column_pitch != 1 || size_ % kStep != 0) return 0;
    const AttentionBatch& batch = *task_->batch;
    const int32_t slot = batch.place_of(task_->index, task_->sequence, key).slot;
    return std::min(keys_.end - key, batch.page_size - slot) / kStep * kStep;
  }

  Slab<T> copied(KeyRange steps) {
    const int width = ceil_div(size_, kStep) * kStep;
    T* to = copy_.data();
    for (int32_t key = steps.begin; key < steps.end; ++key, to += width)
      copy_padded(row_of(key), heads_.column_pitch, keys_.has(key) ? size_ : 0, to, width);
    return {copy_.data(), {1, width}, steps.end - steps.begin, width};
  }

  Heads<const T> heads_;
  int size_;
  KeyRange keys_{};
  const AttentionTask* task_ = nullptr;
  int32_t prefetched_ = 0;
  int quota_ = 0;
  std::array<const T*, kKeyBlock> rows_{};
  ArenaArray<T, size_t{kKeyBlock} * kMaxHeadSize> copy_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
