#pragma once

#include <lanefuse/backends/cpu/row/schedule.h>
#include <lanefuse/backends/cpu/simd/square.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// A tile's side. Its rows are whole cache lines, and it stays in L1.
inline constexpr int kTransposedSide = 64;

/// Turns the square at `from` into the one at `to`. Both have the tile's pitch.
template <class T>
LF_FN void turn_square(const T* from, T* to) {
  if constexpr (Native<T>) {
    using Bits = hwy::UnsignedFromSize<sizeof(T)>;
    with_indices<kLanes>([&](auto... i) LANEFUSE_DETAIL_INLINE {
      const auto words = [&](int row) {
        const auto bits = lanefuse::bit_cast<Bits>(Lanes<T>::load(from + row * kTransposedSide));
        return lanefuse::bit_cast<float>(lanefuse::cast<uint32_t>(bits)).raw;
      };
      const Square columns = transposed({words(i)...});
      const auto narrowed = [&](int column) {
        return lanefuse::bit_cast<T>(
            lanefuse::cast<Bits>(lanefuse::bit_cast<uint32_t>(Lanes<float>(columns[column]))));
      };
      (narrowed(i).store(to + i * kTransposedSide), ...);
    });
  } else {
    for (int i = 0; i < kLanes * kLanes; ++i)
      to[i % kLanes * kTransposedSide + i / kLanes] = from[i / kLanes * kTransposedSide + i % kLanes];
  }
}

/// Some of a row in a tile, as a row value.
template <class T>
using TileRow = Moved<T, ShiftedBy>;

template <TF kFusion, class Read, class Write>
void run_transpose(CpuStream stream, const Work& work, const Read& read, const Write& write) {
  using T = ValueOf<Write>;
  constexpr int kSide = kTransposedSide;
  const Schedule<kFusion> schedule(stream, work, kTrafficOf<Read, Write>);
  const Extent& extent = work.extent;
  const int64_t across = ceil_div(extent.width, kSide);
  const int64_t down = ceil_div(extent.height, kSide);
  schedule.for_each_range(across * down * extent.depth, [&](int64_t begin, int64_t end) {
    ArenaArray<T, size_t{kSide} * kSide> loaded;
    ArenaArray<T, size_t{kSide} * kSide> turned;
    std::fill_n(loaded.data(), kSide * kSide, T{});
    for (int64_t index = begin; index < end; ++index) {
      const Position at{index % across * kSide, index / across % down * kSide, index / across / down};
      const auto width = static_cast<int>(std::min<int64_t>(kSide, extent.width - at.x));
      const auto height = static_cast<int>(std::min<int64_t>(kSide, extent.height - at.y));
      for (int y = 0; y < height; ++y) {
        const ThreadFusionAdapter<Read, kFusion> row(read, {at.x, at.y + y, at.z});
        if constexpr (requires { row.first(); }) {  // The CPU's own prefetcher follows too few rows.
          for (size_t byte = 0; byte < kSide * sizeof(*row.first()); byte += 64)
            __builtin_prefetch(reinterpret_cast<const std::byte*>(row.first() + kSide) + byte, 0, 2);
        }
        schedule.template tile<kSide>(width, {}, false, write)
            .evaluate(applied(Cast<T>{}, Loaded<decltype(row)&>{{}, row}),
                      [&](const auto& slot, const auto& pack) {
                        if constexpr (kFusion == TF::ENABLED) {
                          pack.store(&loaded[y * kSide + slot.x]);
                        } else {
                          loaded[y * kSide + slot.x] = pack;
                        }
                      });
      }
      for (int y = 0; y < height; y += kLanes) {
        for (int x = 0; x < width; x += kLanes) turn_square(&loaded[y * kSide + x], &turned[x * kSide + y]);
      }
      for (int x = 0; x < width; ++x) {
        const ThreadFusionAdapter<Write, kFusion> row(write, {at.y, at.x + x, at.z});
        schedule.template tile<kSide>(height, {}, false, write)
            .evaluate(
                TileRow<T>{{}, &turned[x * kSide], height, {0}},
                [&](const auto& slot, const auto& pack) { row.store(slot, pack); }, row);
      }
    }
  });
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
