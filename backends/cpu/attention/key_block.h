#pragma once

#include <lanefuse/backends/cpu/gemm/panel.h>
#include <lanefuse/core/execution_model/attention/plan.h>

// A block of keys or of values, as the weights of a GEMM's Unit.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// The whole steps that hold these keys.
inline KeyRange in_whole_steps(KeyRange keys) {
  return {keys.begin / kStep * kStep, ceil_div(keys.end, kStep) * kStep};
}

template <class T>
class KeyBlock {
 public:
  KeyBlock(const Heads<const T>& heads, int size) : heads_(heads), size_(size) {}

  /// Moves on to these keys, which lie in one block. Until they are used, advance() prefetches them.
  void find(const AttentionTask& task, KeyRange keys, int advances) {
    const AttentionBatch& batch = *task.batch;
    keys_ = keys;
    is_one_run_ = true;
    for (int32_t key = keys.begin; key < keys.end;) {
      const KeyPlace place = batch.place_of(task.index, task.sequence, key);
      const T* row = heads_.row(place.page, place.slot, task.kv_head);
      if (key > keys.begin && row != row_of(key - 1) + heads_.token_pitch) is_one_run_ = false;
      for (const int32_t end = key + std::min(keys.end - key, batch.page_size - place.slot); key < end;
           ++key, row += heads_.token_pitch)
        rows_[key % kKeyBlock] = row;
    }
    prefetched_ = keys.begin;
    quota_ = ceil_div(keys.end - keys.begin, advances);
  }

  LF_FN void advance() {
    constexpr int kLine = 64 / sizeof(T);
    for (const int32_t end = std::min(keys_.end, prefetched_ + quota_); prefetched_ < end; ++prefetched_) {
      const T* const row = row_of(prefetched_);
      for (int x = 0; x < size_; x += kLine) __builtin_prefetch(row + x, 0, 2);
      __builtin_prefetch(row + size_ - 1, 0, 2);
    }
  }

  /// A line for each key. Where they aren't whole steps in one run, they are copied between zeros.
  Slab<T> lines() {
    const KeyRange whole = in_whole_steps(keys_);
    const int count = whole.end - whole.begin;
    const int width = ceil_div(size_, kStep) * kStep;
    if (is_one_run_ && heads_.column_pitch == 1 && width == size_ && count == keys_.end - keys_.begin)
      return {row_of(keys_.begin), {1, heads_.token_pitch}, count, width};
    T* to = copy_.data();
    for (int32_t key = whole.begin; key < whole.end; ++key, to += width) {
      const int taken = keys_.has(key) ? size_ : 0;
      if (taken > 0) copy_row(row_of(key), heads_.column_pitch, taken, to);
      std::fill(to + taken, to + width, T{});
    }
    return {copy_.data(), {1, width}, count, width};
  }

  /// A line for each column.
  Slab<T> columns() {
    const Slab<T> rows = lines();
    return {rows.first, {rows.pitches.y, 1}, rows.depth, rows.lines};
  }

  static LF_FN void copy_row(const T* from, int64_t pitch, int count, T* to) {
    if (pitch == 1) {
      std::copy_n(from, count, to);
    } else {
      for (int x = 0; x < count; ++x) to[x] = from[x * pitch];
    }
  }

 private:
  [[nodiscard]] LF_FN const T* row_of(int32_t key) const { return rows_[static_cast<uint32_t>(key) % kKeyBlock]; }

  Heads<const T> heads_;
  int size_;
  KeyRange keys_{};
  bool is_one_run_ = true;
  int32_t prefetched_ = 0;
  int quota_ = 0;
  std::array<const T*, kKeyBlock> rows_{};
  ArenaArray<T, size_t{kKeyBlock} * kMaxHeadSize> copy_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
