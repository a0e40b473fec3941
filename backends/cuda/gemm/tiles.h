#pragma once

#include <lanefuse/backends/cuda/gemm/cutlass.h>
#include <lanefuse/core/execution_model/gemm/grouped_gemm.h>
#include <lanefuse/core/math/associative.h>

// What the three GEMM kernels share about tiles. All of them give the weights to the tensor cores as the
// fixed operand and the tokens as the variable one, so a group is padded to 8 or 16 rows and not to 64 or
// 128.

namespace lanefuse::detail::cuda {

template <class T>
inline constexpr int kChunkElements = kChunkBytes / sizeof(T);

/// Shared memory holds 128 bytes of each row, in the swizzle that wgmma reads and that spares ldmatrix
/// conflicts.
inline constexpr int kLineChunks = 8;

template <class T>
inline constexpr int kLineElements = kLineChunks * kChunkElements<T>;

LF_DEVICE int swizzled(int line, int chunk) { return line * kLineChunks + (chunk ^ (line & 7)); }

/// Whether every row can be moved in whole chunks.
template <class T>
LF_FN bool has_whole_chunks(const Strided<T>& operand, int depth) {
  return operand.pitches.x == 1 && reinterpret_cast<uintptr_t>(operand.data) % kChunkBytes == 0 &&
         (depth | operand.pitches.y | operand.pitches.z) % kChunkElements<T> == 0;
}

/// The weights for a tile's i-th sum, or null past the result. Runs of 8 alternate between gate and up, which
/// leaves each pair of sums in one thread.
template <int kSums, class T>
LF_DEVICE const T* weights_for(const Factors<T>& factors, const GemmTile& tile, int i) {
  const int column = tile.column + i / (8 * kSums) * 8 + i % 8;
  return column < factors.width ? factors.weights.row(column + i / 8 % kSums * factors.width, tile.group)
                                : nullptr;
}

/// A kernel's tiles.
struct TileShape {
  RowBlocking blocking;
  int columns;
};

/// How many tiles there are across the result, and at most in all.
struct TileCounts {
  uint32_t across;
  uint32_t most;
};

template <class T>
TileCounts tile_counts(const Factors<T>& factors, TileShape shape) {
  const RowGroups& groups = factors.groups;
  const int64_t started = std::min(groups.count, groups.height);
  const int64_t across = ceil_div(factors.width, shape.columns);
  const int64_t most = (started + (groups.height - started) / shape.blocking.most) * across;
  if (!std::in_range<int32_t>(most))
    refuse("execute_grouped_gemm", "a result of ", groups.height, " by ", factors.width,
           " has too many tiles");
  return {static_cast<uint32_t>(across), static_cast<uint32_t>(most)};
}

/// How many blocks the device runs at once. Its `block` has one size.
template <auto kKernel>
int resident_blocks(CudaStream stream, const Block& block) {
  return once_per_device(stream, [&] {
    const auto* const kernel = reinterpret_cast<const void*>(kKernel);
    ask_for_room<kKernel>(stream, block);
    int on_each = 0;
    int multiprocessors = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&on_each, kernel, static_cast<int>(block.threads.x),
                                                        block.shared_bytes),
          "finding a kernel's occupancy");
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, stream.device_index),
          "counting multiprocessors");
    return on_each * multiprocessors;
  });
}

/// Launches no more blocks than run at once; each goes through several tiles. The kernel takes `counts` last.
template <auto kKernel, class... Arguments>
void launch_tiles(CudaStream stream, TileCounts counts, const Block& block, const Arguments&... arguments) {
  const int64_t clusters = std::max<int64_t>(1, resident_blocks<kKernel>(stream, block) / block.per_cluster);
  launch<kKernel>(stream, std::min<int64_t>(counts.most, clusters) * block.per_cluster, block, arguments...,
                  counts);
}

/// Numbers the tiles of all groups, which only the device knows. A whole warp makes each call: a lane counts
/// a run of the groups, and a tile is found first among the lanes and then in one lane's run.
class TileFinder {
 public:
  LF_DEVICE TileFinder(const RowGroups& groups, TileShape shape, TileCounts counts)
      : groups_(groups), shape_(shape), counts_(counts) {
    uint32_t blocks = 0;
#pragma unroll 4
    for (int i = 0; i < run(); ++i) blocks += shape_.blocking.blocks(group(Warp{}.lane() * run() + i));
    blocks_before_ = sum_before(blocks);
  }

  /// Past the last tile, one without rows.
  LF_DEVICE GemmTile operator[](uint32_t index) const {
    if (index >= counts_.most) return {};
    uint32_t block = index / counts_.across;
    const auto column = static_cast<int>(index - block * counts_.across) * shape_.columns;
    const int first = enter(block, blocks_before_) * run();
    const Group own = Warp{}.lane() < run() ? group(first + Warp{}.lane()) : Group{};
    const int lane = enter(block, sum_before(shape_.blocking.blocks(own)));
    return {shape_.blocking.block(Warp{}.from_lane(own, lane), block), first + lane, column};
  }

 private:
  [[nodiscard]] LF_DEVICE int run() const { return ceil_div(groups_.count, kWarpSize); }
  [[nodiscard]] LF_DEVICE Group group(int index) const {
    const Group rows = groups_[::min(index, groups_.count - 1)];  // No branch, so that loads overlap.
    return index < groups_.count ? rows : Group{};
  }

  static LF_DEVICE uint32_t sum_before(uint32_t own) {
    const Sum<uint32_t> sum;
    return Warp{}.prefix(sum, 0U, Warp{}.sweep_up(sum, own), Warp{}.lane());
  }

  /// The last lane that starts at or before `block`, which then counts from that start.
  static LF_DEVICE int enter(uint32_t& block, uint32_t start) {
    const int lane = __popc(__ballot_sync(kAllLanes, start <= block)) - 1;
    block -= Warp{}.from_lane(start, lane);
    return lane;
  }

  const RowGroups& groups_;
  TileShape shape_;
  TileCounts counts_;
  uint32_t blocks_before_;
};

}  // namespace lanefuse::detail::cuda
