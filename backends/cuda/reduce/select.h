#pragma once

#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/core/execution_model/reduce/ranking.h>

// Top-k within a warp: each lane sorts its own candidates, and then k rounds take the best of the heads.

namespace lanefuse::detail::cuda {

struct alignas(8) Candidate {
  int32_t rank;
  uint32_t inverted_column;  // So that, as one integer, the lower column wins a tie.

  [[nodiscard]] LF_DEVICE int64_t key() const {
    return static_cast<int64_t>(uint64_t{static_cast<uint32_t>(rank)} << 32 | inverted_column);
  }
};

/// Batcher's odd-even merge of the two sorted halves of [kFirst, kEnd), taking every kStep-th candidate.
template <int kFirst, int kEnd, int kStep>
LF_DEVICE void merge(Candidate* candidates) {
  const auto order = [&](int i) {
    const Candidate a = candidates[i];
    const Candidate b = candidates[i + kStep];
    const bool swapped = a.key() < b.key();
    candidates[i] = swapped ? b : a;
    candidates[i + kStep] = swapped ? a : b;
  };
  if constexpr (kFirst + 2 * kStep >= kEnd) {
    order(kFirst);
  } else {
    merge<kFirst, kEnd, 2 * kStep>(candidates);
    merge<kFirst + kStep, kEnd, 2 * kStep>(candidates);
#pragma unroll
    for (int i = kFirst + kStep; i + kStep < kEnd; i += 2 * kStep) order(i);
  }
}

template <int kFirst, int kEnd>
LF_DEVICE void sort_best_first(Candidate* candidates) {
  if constexpr (kEnd - kFirst > 1) {
    sort_best_first<kFirst, (kFirst + kEnd) / 2>(candidates);
    sort_best_first<(kFirst + kEnd) / 2, kEnd>(candidates);
    merge<kFirst, kEnd, 1>(candidates);
  }
}

/// Shared memory for kCount candidates a thread, and one more.
template <int kCount>
LF_DEVICE auto& candidate_queues() {
  __shared__ Candidate queues[kCount + 1][kSmallTeamsBlock];
  return queues;
}

/// The warp's candidates are a row's columns, each once. The queues are idle as yet, so they hold the row.
template <int kCount>
LF_DEVICE void drop_worse_runs(Candidate (&candidates)[kCount], const RunFilter& filter) {
  if (filter.dropped_columns() == 0) return;
  const auto word = [](unsigned index, int half) -> int32_t& {
    auto* const line = &candidate_queues<kCount>()[index / kWarpSize][threadIdx.y * kWarpSize];
    return reinterpret_cast<int32_t*>(line)[half * kWarpSize + index % kWarpSize];
  };
  const auto rank = [&](unsigned column) -> int32_t& { return word(column, 0); };
#pragma unroll
  for (const Candidate& own : candidates) rank(~own.inverted_column) = own.rank;
  __syncwarp();
  filter.apply(
      Warp{}.lane(), kWarpSize, rank, [&](unsigned run) -> int32_t& { return word(run, 1); },
      [] { __syncwarp(); });
  __syncwarp();
#pragma unroll
  for (Candidate& own : candidates) own.rank = rank(~own.inverted_column);
  __syncwarp();
}

/// Gives lane i the warp's i-th best candidate, for i below k. There must be at least k.
template <int kCount>
LF_DEVICE Candidate select_in_warp(Candidate (&candidates)[kCount], int k) {
  sort_best_first<0, kCount>(candidates);
  // Moving on is one load from shared memory, where registers would all have to shift.
  auto& queues = candidate_queues<kCount>();
  Candidate(*next)[kSmallTeamsBlock] = queues;
  const unsigned thread = threadIdx.y * kWarpSize + threadIdx.x;
#pragma unroll
  for (int i = 1; i <= kCount; ++i)
    queues[i - 1][thread] = i < kCount ? candidates[i] : Candidate{Rank::kBelowAll, 0};
  Candidate head = candidates[0];
  Candidate own{0, ~0U};  // Lanes past k get column 0, as on the CPU.
  for (int place = 0; place < k; ++place) {
    const Candidate following = (*next)[thread];
    const int32_t rank = __reduce_max_sync(kAllLanes, head.rank);
    const uint32_t column = __reduce_max_sync(kAllLanes, head.rank == rank ? head.inverted_column : 0U);
    if (Warp{}.lane() == place) own = {rank, column};
    if (head.inverted_column == column) {
      head = following;
      ++next;
    }
  }
  return own;
}

}  // namespace lanefuse::detail::cuda
