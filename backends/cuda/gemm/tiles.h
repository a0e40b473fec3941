#pragma once

#include <lanefuse/backends/cuda/gemm/cutlass.h>
#include <lanefuse/backends/cuda/tuning.h>
#include <lanefuse/core/execution_model/gemm/factors.h>
#include <lanefuse/core/math/associative.h>

// What the three GEMM kernels share about tiles. All of them give the weights to the tensor cores as the
// fixed operand and the tokens as the variable one, so a group is padded to 8 or 16 rows and not to 64 or
// 128.

namespace lanefuse::detail::cuda {

/// A kernel's tiles. They are numbered down a band of kTilesInBand blocks of rows, and then across. So the
/// tiles that run at once share both their operands in L2.
struct TileShape {
  RowBlocking blocking;
  int columns;
};

/// With how many of them there are across the result, and at most in all.
struct Tiles : TileShape {
  uint32_t across;
  uint32_t most;
};

template <class T>
Tiles tiles_of(const Factors<T>& factors, TileShape shape) {
  const RowGroups& groups = factors.groups;
  const int64_t started = std::min(groups.count, groups.height);
  const int64_t across = ceil_div(factors.width, shape.columns);
  const int64_t most = (started + (groups.height - started) / shape.blocking.most) * across;
  if (!std::in_range<int32_t>(most))
    refuse("lanefuse", "a GEMM's result of ", groups.height, " by ", factors.width, " has too many tiles");
  return {shape, static_cast<uint32_t>(across), static_cast<uint32_t>(most)};
}

template <cudaDeviceAttr kAttribute>
int device_attribute(CudaStream stream) {
  return once_per_device(stream, [&] {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, kAttribute, stream.device_index), "asking about the device");
    return value;
  });
}

inline int multiprocessors(CudaStream stream) {
  return device_attribute<cudaDevAttrMultiProcessorCount>(stream);
}

/// How many blocks the device runs at once. Each place that calls this has one size of `block`.
template <auto kKernel, int kPlace = 0>
int resident_blocks(CudaStream stream, const Block& block) {
  return once_per_device(stream, [&] {
    const auto* const kernel = reinterpret_cast<const void*>(kKernel);
    ask_for_room<kKernel>(stream, block);
    int count = 0;
    if (block.per_cluster == 1) {
      check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, kernel, static_cast<int>(block.threads.x),
                                                          block.shared_bytes),
            "finding a kernel's occupancy");
      return count * multiprocessors(stream);
    }
    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {block.per_cluster, 1, 1};
    const cudaLaunchConfig_t config{block.per_cluster, block.threads, block.shared_bytes,
                                    nullptr,           &cluster,      1};
    check(cudaOccupancyMaxActiveClusters(&count, kernel, &config), "finding a kernel's occupancy");
    return count * static_cast<int>(block.per_cluster);
  });
}

/// Launches no more than `resident` blocks; each goes through several tiles. The kernel takes `tiles` last.
template <auto kKernel, class... Arguments>
void launch_tiles(CudaStream stream, const Tiles& tiles, const Block& block, int resident,
                  const Arguments&... arguments) {
  const int64_t clusters = std::max<int64_t>(1, resident / block.per_cluster);
  launch<kKernel>(stream, std::min<int64_t>(tiles.most, clusters) * block.per_cluster, block, arguments...,
                  tiles);
}

/// Numbers the tiles of all groups, which only the device knows. A whole warp makes each call: a lane counts
/// a run of the groups, and a tile is found first among the lanes and then in one lane's run.
class TileFinder {
 public:
  LF_DEVICE TileFinder(const RowGroups& groups, const Tiles& tiles) : groups_(groups), tiles_(tiles) {
    if (groups.is_dense()) return;
    uint32_t blocks = 0;
#pragma unroll 4
    for (int i = 0; i < run(); ++i) blocks += tiles.blocking.blocks(group(Warp{}.lane() * run() + i));
    blocks_before_ = sum_before(blocks);
  }

  /// Past the last tile, one without rows.
  LF_DEVICE GemmTile operator[](uint32_t index) const {
    if (index >= tiles_.most) return {};
    uint32_t block = index / tiles_.across;
    const uint32_t in_block = index - block * tiles_.across;
    if (groups_.is_dense()) return tile_in({0, groups_.height}, 0, block, in_block);
    const int first = enter(block, blocks_before_) * run();
    const Group own = Warp{}.lane() < run() ? group(first + Warp{}.lane()) : Group{};
    const int lane = enter(block, sum_before(tiles_.blocking.blocks(own)));
    return tile_in(Warp{}.from_lane(own, lane), first + lane, block, in_block);
  }

 private:
  /// The tile that would be at this place if a group's were numbered across first.
  [[nodiscard]] LF_DEVICE GemmTile tile_in(Group rows, int number, uint32_t down, uint32_t across) const {
    const uint32_t blocks = tiles_.blocking.blocks(rows);
    if (down >= blocks) return {};
    if (blocks == 1) return {rows, number, static_cast<int>(across) * tiles_.columns};
    const uint32_t top = down / kTilesInBand * kTilesInBand;
    const uint32_t height = ::min(kTilesInBand, blocks - top);
    const uint32_t in_band = (down - top) * tiles_.across + across;
    return {tiles_.blocking.block(rows, top + in_band % height), number,
            static_cast<int>(in_band / height) * tiles_.columns};
  }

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
  const Tiles& tiles_;
  uint32_t blocks_before_ = 0;
};

}  // namespace lanefuse::detail::cuda
