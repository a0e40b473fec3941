#pragma once

#include <lanefuse/backends/cuda/reduce/team.h>
#include <lanefuse/backends/cuda/simd/global_access.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>
#include <lanefuse/core/math/associative.h>

// A block takes a tile of the items, and each of its warps a run of that tile. An item's destination is its
// group's start, plus the group's items in earlier tiles, earlier warps and earlier in its own run.

namespace lanefuse::detail::cuda {

inline constexpr int kPartitionWarps = 8;
inline constexpr int kPartitionThreads = kPartitionWarps * kWarpSize;
inline constexpr unsigned kTilesAtOnce = 64;

using WarpCounts = int32_t[kPartitionWarps][kMaxGroups];

/// This lane's items in its warp's run, which are 32 apart. Some may lie past the last item.
struct LaneItems {
  int64_t first;
  int64_t end;

  LF_DEVICE explicit LaneItems(int items) {
    const int64_t steps = ceil_div(static_cast<unsigned>(items), gridDim.x * kPartitionThreads);
    first = (blockIdx.x * kPartitionWarps + threadIdx.x / kWarpSize) * steps * kWarpSize + Warp{}.lane();
    end = first + steps * kWarpSize;
  }
};

/// Calls `visit(item, group)` for this warp's run, 32 items at a time; lanes past the end get -1 for both.
template <class Partition, class Visit>
LF_DEVICE void for_each_in_run(const Partition& partition, const Visit& visit) {
  const auto [first, end] = LaneItems(partition.items);
  const auto group_of = [&, end = end](int64_t item) {
    return item < end && item < partition.items ? partition.group_of(static_cast<int>(item)) : -1;
  };
  // One step ahead, so that two loads are in flight.
  int next = group_of(first);
  for (int64_t item = first; item < end; item += kWarpSize) {
    const int group = std::exchange(next, group_of(item + kWarpSize));
    visit(item < partition.items ? static_cast<int>(item) : -1, group);
  }
}

template <class Partition>
LF_DEVICE void count_runs(const Partition& partition, WarpCounts& counts) {
  int32_t* const own = counts[threadIdx.x / kWarpSize];
  for (int group = Warp{}.lane(); group < partition.group_count; group += kWarpSize) own[group] = 0;
  __syncwarp();
  warm_up(partition);
  if (const int64_t item = LaneItems(partition.items).first; item < partition.items) {
    const void* const key = partition.address_of(static_cast<int>(item));
    prefetch_to_l2(key, key != nullptr);
  }
  wait_for_earlier_kernels();
  for_each_in_run(partition, [&](int /*item*/, int group) {
    if (group >= 0) atomicAdd(&own[group], 1);
  });
  __syncthreads();
}

LF_DEVICE int32_t count_in_tile(const WarpCounts& counts, int group) {
  int32_t count = 0;
#pragma unroll
  for (const auto& warp : counts) count += warp[group];
  return count;
}

template <class Partition>
__global__ void __launch_bounds__(kPartitionThreads)
    count_kernel(const __grid_constant__ Partition partition, int32_t* tile_counts) {
  __shared__ WarpCounts counts;
  count_runs(partition, counts);
  for (int group = static_cast<int>(threadIdx.x); group < partition.group_count; group += kPartitionThreads) {
    tile_counts[blockIdx.x * partition.group_count + group] = count_in_tile(counts, group);
  }
}

/// `tile_counts` is not read if there is just one tile.
template <class Partition>
__global__ void __launch_bounds__(kPartitionThreads)
    place_kernel(const __grid_constant__ Partition partition, const int32_t* tile_counts) {
  __shared__ WarpCounts next;  // First the counts, then the next free destination.
  count_runs(partition, next);

  Team<1, TeamSize::kWholeWarps> team;
  RunningTotal<int32_t> earlier_batches;
  for (int batch = 0; batch < partition.group_count; batch += kPartitionThreads) {
    const int group = batch + static_cast<int>(threadIdx.x);
    const bool exists = group < partition.group_count;
    int32_t size = exists && gridDim.x == 1 ? count_in_tile(next, group) : 0;
    int32_t in_earlier_tiles = 0;
    // Whole batches of loads, so that few round trips to L2 follow each other.
    for (unsigned first = 0; exists && gridDim.x > 1 && first < gridDim.x; first += kTilesAtOnce) {
#pragma unroll
      for (unsigned i = 0; i < kTilesAtOnce; ++i) {
        const unsigned tile = first + i;
        const int32_t count = tile < gridDim.x ? tile_counts[tile * partition.group_count + group] : 0;
        size += count;
        in_earlier_tiles += tile < blockIdx.x ? count : 0;
      }
    }
    std::array start{size};
    team.prefixes(Sum<int32_t>{}, start, earlier_batches);
    if (!exists) continue;
    if (blockIdx.x == 0) partition.describe(group, {start[0], size});
    int32_t destination = start[0] + in_earlier_tiles;
#pragma unroll
    for (auto& warp : next) destination += std::exchange(warp[group], destination);
  }
  __syncthreads();

  int32_t* const own = next[threadIdx.x / kWarpSize];
  for_each_in_run(partition, [&](int item, int group) {
    const unsigned peers = __match_any_sync(kAllLanes, group);
    const int earlier_peers = __popc(peers & ((1U << Warp{}.lane()) - 1));
    if (item >= 0) partition.send(item, group >= 0 ? own[group] + earlier_peers : -1);
    __syncwarp();
    if (group >= 0 && earlier_peers == 0) own[group] += __popc(peers);
    __syncwarp();
  });
}

template <class Partition>
void run_partition(CudaStream stream, const Scratch& scratch, const Partition& partition) {
  const int64_t tiles = partition_tiles(partition.items);
  auto* const tile_counts = reinterpret_cast<int32_t*>(scratch.data());
  if (tiles > 1) launch<count_kernel<Partition>>(stream, tiles, {kPartitionThreads}, partition, tile_counts);
  launch<place_kernel<Partition>>(stream, tiles, {kPartitionThreads}, partition, tile_counts);
}

}  // namespace lanefuse::detail::cuda
