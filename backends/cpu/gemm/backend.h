#pragma once

#include <atomic>

#include <lanefuse/backends/cpu/gemm/amx.h>
#include <lanefuse/backends/cpu/gemm/dot_products.h>
#include <lanefuse/backends/cpu/runtime/threads.h>
#include <lanefuse/backends/cpu/simd/simd.h>

namespace lanefuse::detail {
namespace cpu::inline HWY_NAMESPACE {

/// Numbers the tiles of all groups. Their shape depends on the sizes alone, never on the threads.
class GemmTiles {
 public:
  /// The widest tiles, up to `most_columns`, that leave plenty to share out.
  GemmTiles(const RowGroups& groups, RowBlocking blocking, int width, int fewest_columns, int most_columns)
      : groups_(groups), blocking_(blocking), columns_(most_columns) {
    constexpr int64_t kPlenty = 256;
    for (int group = 0; group < groups.count; ++group)
      blocks_before_[group + 1] = blocks_before_[group] + blocking.blocks(groups[group]);
    while (columns_ > fewest_columns && blocks() * ceil_div(width, columns_) < kPlenty) columns_ /= 2;
    across_ = ceil_div(width, columns_);
  }

  [[nodiscard]] int columns() const { return columns_; }
  [[nodiscard]] int64_t size() const { return blocks() * across_; }

  GemmTile operator[](int64_t index) const {
    const int64_t block = index / across_;
    const auto* const first = blocks_before_.data();
    const auto group = static_cast<int>(std::upper_bound(first, first + groups_.count, block) - first - 1);
    return {blocking_.block(groups_[group], static_cast<uint32_t>(block - first[group])), group,
            static_cast<int>(index % across_) * columns_};
  }

 private:
  [[nodiscard]] int64_t blocks() const { return blocks_before_[groups_.count]; }

  const RowGroups& groups_;
  RowBlocking blocking_;
  int columns_;
  int across_;
  std::array<int64_t, kMaxGroups + 1> blocks_before_{};
};

/// Stores `pack_at(slot)` along a row.
template <TF kFusion, class Adapter, class PackAt>
LF_FN void store_row(const Adapter& row, int length, const PackAt& pack_at) {
  using Simd = SimdFor<kFusion>;
  for (int x = 0; x < length; x += Simd::kWidth) {
    const Slot<Simd, false> slot{{}, 0, x, std::min(Simd::kWidth, length - x)};
    row.store(slot, pack_at(slot));
  }
}

/// `sums` has a row of sums for each of the Operations' inputs. Not inlined, as each kind of Products uses
/// it.
template <class Epilogue>
__attribute__((noinline, flatten)) void store_sums(const Epilogue& epilogue, Position start, int columns,
                                                   const std::array<const float*, Epilogue::kSums>& sums) {
  store_row<Epilogue::kThreadFusion>(epilogue.writer(start), columns, [&]<class Slot>(const Slot& slot) {
    const auto load = [&](const float* row) {
      if constexpr (Slot::Simd::kWidth > 1) {
        if (slot.count == kLanes) return Lanes<float>::load(row + slot.x);
      }
      return Slot::Simd::template generate<float>(
          [&](int lane) { return row[slot.x + std::min(lane, slot.count - 1)]; });
    };
    return std::apply([&](const auto*... row) { return epilogue.finish(slot, load(row)...); }, sums);
  });
}

/// Threads take the next tile as they come free, since experts' loads may be far from even.
template <class Products, class T, class Epilogue>
void multiply_tiles(int threads, const Factors<T>& factors, const Epilogue& epilogue) {
  constexpr int kFewestSums = 64;
  const GemmTiles tiles(factors.groups, Products::blocking(factors.depth), factors.width,
                        kFewestSums / Epilogue::kSums, Products::kMostSums / Epilogue::kSums);
  std::atomic<int64_t> next = 0;
  parallel_for(threads, std::min<int64_t>(threads, tiles.size()), [&](int64_t /*begin*/, int64_t /*end*/) {
    Products products;
    for (int64_t index = next++; index < tiles.size(); index = next++) {
      const GemmTile tile = tiles[index];
      const int columns = std::min(tiles.columns(), factors.width - tile.column);
      products.multiply(factors, tile, columns, Epilogue::kSums);
      for (int y = 0; y < tile.rows.size; ++y) {
        store_sums(epilogue, {tile.column, tile.rows.start + y}, columns,
                   with_indices<Epilogue::kSums>(
                       [&](auto... half) { return std::array{products.sums(half, y)...}; }));
      }
    }
  });
}

template <class T, class Epilogue>
void run_gemm(CpuStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
  int64_t rows = 0;
  int64_t busy_groups = 0;
  for (int group = 0; group < factors.groups.count; ++group) {
    rows += factors.groups[group].size;
    busy_groups += factors.groups[group].size > 0 ? 1 : 0;
  }
  if (rows == 0) return;
  // A product takes about as long as moving a byte. The cap only keeps the count from overflowing.
  const int64_t matrix =
      std::min<int64_t>(int64_t{factors.width} * Epilogue::kSums * (factors.depth + 1), 1 << 20);
  const int threads = team_size(stream, matrix * rows);
  if constexpr (std::same_as<T, bf16>) {
    if (kLanes == 16 && AmxProducts::suits(factors, rows / busy_groups))
      return multiply_tiles<AmxProducts>(threads, factors, epilogue);
  }
  multiply_tiles<DotProducts<T>>(threads, factors, epilogue);
}

template <TF kFusion, class Write>
void zero_other_rows(CpuStream stream, const RowGroups& groups, const Write& write) {
  std::array<Group, kMaxGroups + 1> in_order;
  for (int group = 0; group < groups.count; ++group) in_order[group] = groups[group];
  in_order[groups.count] = {groups.height, 0};
  const std::span all(in_order.data(), groups.count + 1);
  std::ranges::sort(all, {}, &Group::start);
  const auto width = static_cast<int>(extent_of(write).width);
  int32_t first = 0;
  for (const Group& group : all) {
    const int64_t gap = std::max(0, group.start - first);
    parallel_for(team_size(stream, gap * width * sizeof(ValueOf<Write>)), gap,
                 [&](int64_t begin, int64_t end) {
                   for (int64_t y = first + begin; y < first + end; ++y) {
                     store_row<kFusion>(
                         ThreadFusionAdapter<Write, kFusion>(write, {0, y}), width,
                         [](const auto& /*slot*/) { return SimdFor<kFusion>::broadcast(ValueOf<Write>{}); });
                   }
                 });
    first = std::max(first, group.start + group.size);
  }
}

}  // namespace cpu::inline HWY_NAMESPACE

template <>
struct GemmBackend<CpuStream> {
  template <class T, class Epilogue>
  static void multiply(CpuStream stream, const Factors<T>& factors, const Epilogue& epilogue) {
    cpu::run_gemm(stream, factors, epilogue);
  }

  /// Wrong groups have been refused by now.
  template <TF kFusion, class Write>
  static void fill_other_rows(CpuStream stream, const RowGroups& groups, OtherRows others,
                              const Write& write) {
    if (others.are_zeroed) cpu::zero_other_rows<kFusion>(stream, groups, write);
  }
};

}  // namespace lanefuse::detail
