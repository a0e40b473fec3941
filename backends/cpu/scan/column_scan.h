#pragma once

#include <lanefuse/backends/cpu/row/schedule.h>
#include <lanefuse/core/execution_model/transform/transform.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Carries a strip of columns down its rows. For each column it stacks the nodes that make up the rows so
/// far, each beside the prefix before it.
template <class T, class Tile>
class ColumnPrefixes {
  using Simd = typename Tile::Simd;
  using Pack = typename Simd::template Pack<T>;

 public:
  static constexpr bool kScansItself = true;

  ColumnPrefixes(const T& identity, int columns, bool stores)
      : results_([](auto& /*later*/) {}), columns_(columns), stores_(stores) {
    for (int i = 0; i * Simd::kWidth < columns; ++i) stack_[0][i].before = Simd::broadcast(identity);
  }

  static bool computes() { return true; }
  [[nodiscard]] bool stores() const { return stores_; }

  /// Takes in one row, and gives its results.
  template <class Op, class Expr>
  LF_FN auto scan(const Tile& tile, const Scan<Op>& step, const Expr& elements) {
    const int depth = depth_;
    const int top = make_room(rows_++);
    tile.evaluate(elements, [&](const auto& slot, const Pack& pack) {
      const Pack before = stack_[depth][slot.index].before;
      results_.packs[slot.index] = step.exclusive ? before : Simd::map(step.op, before, pack);
      push(step.op, slot.index, depth, top, pack);
    });
    return as_expr(results_);
  }

  /// Copies out each column's node, after a power of two of rows.
  void save(std::byte* nodes) const {
    for (int x = 0; x < columns_; x += Simd::kWidth)
      Simd::for_each_lane(stack_[0][x / Simd::kWidth].node, [&](int lane, const T& node) {
        if (x + lane < columns_) std::memcpy(nodes + (x + lane) * sizeof(T), &node, sizeof(T));
      });
  }

  /// Before any row, takes in what save() gave for the chunk of rows with this number.
  template <class Op>
  void skip(const Op& op, int64_t chunk, const std::byte* nodes) {
    const int depth = depth_;
    const int top = make_room(chunk);
    for (int x = 0; x < columns_; x += Simd::kWidth) {
      push(op, x / Simd::kWidth, depth, top, Simd::template generate<T>([&](int lane) {
             T node;
             std::memcpy(&node, nodes + std::min(x + lane, columns_ - 1) * sizeof(T), sizeof(T));
             return node;
           }));
    }
  }

 private:
  struct Entry {
    Pack before;
    Pack node;
  };

  /// Returns where the node after `count` others goes, once it has swallowed its left siblings.
  LF_FN int make_room(int64_t count) {
    depth_ += 1 - std::countr_one(static_cast<uint64_t>(count));
    return depth_ - 1;
  }

  template <class Op>
  LF_FN void push(const Op& op, int index, int depth, int top, Pack node) {
    while (depth > top) node = Simd::map(op, stack_[--depth][index].node, node);
    stack_[top][index].node = node;
    stack_[top + 1][index].before = Simd::map(op, stack_[top][index].before, node);
  }

  // One level for each set bit of a row's number. The odd length keeps levels out of each other's cache sets.
  LocalArray<std::array<Entry, Tile::kPacks + 1>, 48> stack_;
  Kept<T, Tile> results_;
  int64_t rows_ = 0;
  int depth_ = 0;
  int columns_;
  bool stores_;
};

/// How a column scan's planes are cut up, so that each thread has work.
struct Strips {
  int width;
  int64_t per_plane;
  int64_t chunk_rows;  ///< If less than the height, all chunks but the last are read twice.

  Strips(const Extent& extent, int capacity, int threads) : chunk_rows(extent.height) {
    // Narrower strips would be read a few cache lines at a time.
    const int64_t wanted = std::max<int64_t>(128, ceil_div(extent.width * extent.depth, threads));
    per_plane = ceil_div(extent.width, std::min<int64_t>(capacity, wanted));
    width = std::min(capacity, static_cast<int>(ceil_div(ceil_div(extent.width, per_plane), 32)) * 32);
    per_plane = ceil_div(extent.width, width);
    if (2 * per_plane * extent.depth < threads) {
      const auto rows = static_cast<uint64_t>(std::max(kMinColumnTile, extent.height / (4 * threads)));
      chunk_rows = static_cast<int64_t>(std::bit_floor(rows));
    }
  }
};

template <TF kFusion, class Op, class... Steps>
void run_column_scan(CpuStream stream, const Work& work, const Scratch& scratch, const Scan<Op>& scan,
                     const Steps&... steps) {
  using T = CombinedBy<Op>;
  constexpr int kCapacity = static_cast<int>(std::bit_floor(std::clamp<size_t>(4096 / sizeof(T), 32, 1024)));
  using Link = ColumnPrefixes<T, Tile<SimdFor<kFusion>, kCapacity>>;
  const Extent& extent = work.extent;
  const Schedule<kFusion> schedule(stream, work, kTrafficOf<Steps...>);
  const Strips strips(extent, kCapacity, schedule.threads());
  const int64_t chunks = ceil_div(extent.height, strips.chunk_rows);
  const int64_t rows_ahead = (scan.reverse ? -1 : 1) * ceil_div(2 * kCapacity, strips.width);

  const auto scan_chunk = [&](int64_t unit, bool stores) __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN {
    const int64_t x = unit % strips.per_plane * strips.width;
    const int64_t z = unit / strips.per_plane % extent.depth;
    const int64_t chunk = unit / strips.per_plane / extent.depth;
    const auto columns = static_cast<int>(std::min<int64_t>(strips.width, extent.width - x));
    const auto nodes_of = [&](int64_t number) {
      return scratch.data() + ((number * extent.depth + z) * extent.width + x) * sizeof(T);
    };
    Link link(scan.op.identity(), columns, stores);
    for (int64_t earlier = 0; stores && earlier < chunk; ++earlier)
      link.skip(scan.op, earlier, nodes_of(earlier));
    const int64_t end = std::min(extent.height, (chunk + 1) * strips.chunk_rows);
    for (int64_t step = chunk * strips.chunk_rows; step < end; ++step) {
      const int64_t y = scan.reverse ? extent.height - 1 - step : step;
      run_window<kFusion, Link&>(
          schedule.template tile<kCapacity>(columns, {x, y + rows_ahead, z}, false, steps...), link,
          {{x, y, z}, z * extent.height + y, extent.width}, TransformDPP{}, steps...);
    }
    if (!stores) link.save(nodes_of(chunk));
  };
  const int64_t units = strips.per_plane * extent.depth;
  if (chunks > 1) schedule.for_each((chunks - 1) * units, [&](int64_t unit) { scan_chunk(unit, false); });
  schedule.for_each(chunks * units, [&](int64_t unit) { scan_chunk(unit, true); });
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
