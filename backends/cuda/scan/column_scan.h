#pragma once

#include <lanefuse/backends/cuda/row/job.h>
#include <lanefuse/backends/cuda/scan/cells.h>
#include <lanefuse/core/execution_model/transform/transform.h>

// A scan down the columns. A thread holds one pack from each of a few rows. A block stacks such groups of
// rows into a tile, and tiles look back.

namespace lanefuse::detail::cuda {

/// A window of one thread's one pack, which may not exist.
template <class Primitives, bool kWhole>
struct PackTile {
  using Simd = Primitives;
  static constexpr int kPacks = 1;
  bool exists;

  template <bool>
  [[nodiscard]] LF_DEVICE Slot<Simd, kWhole> slot(int /*pack*/) const {
    return {{}, 0, 0, exists ? Simd::kWidth : 0};
  }

  template <class Expr, class Sink, class... Targets>
  LF_DEVICE void evaluate(const Expr& expr, const Sink& sink, const Targets&... /*targets*/) const {
    sink(slot<kWhole>(0), expr.at(slot<kWhole>(0)));
  }
};

/// The chain runs twice on each pack: first to fill it with the Scan's input, then to store the results in
/// it.
template <class Pack, bool kStores>
struct Handover {
  static constexpr bool kScansItself = true;
  Pack* pack;

  static LF_DEVICE bool computes() { return true; }
  static LF_DEVICE bool stores() { return kStores; }

  template <class Tile, class Op, class Expr>
  LF_DEVICE Given<CombinedBy<Op>, Pack> scan(const Tile& tile, const Scan<Op>& /*step*/,
                                             const Expr& elements) const {
    if constexpr (!kStores)
      tile.evaluate(elements, [&](const auto& /*slot*/, const Pack& own) { *pack = own; });
    return {{}, *pack};
  }
};

/// How threads and blocks cover the planes. Within a block, packs vary fastest, then groups, then planes.
struct ColumnGrid {
  Extent extent;
  int pack_bits;          // log2 of a tile's width in packs.
  int group_bits;         // log2 of its groups of rows.
  unsigned strips;        // Tiles across a plane.
  unsigned tiles;         // Tiles down it.
  unsigned plane_blocks;  // Blocks that it takes to cover all planes once.
};

/// Publishes a tile's share of one column and returns the prefix before it. `cells` are the column's in its
/// first tile: for the largest node that ends there, then for the prefix.
template <class Op, class T>
LF_DEVICE T look_up_column(const Op& op, Cell* cells, int64_t tile_pitch, unsigned tile, T node) {
  const auto node_at = [&](unsigned at) { return cells + at * tile_pitch; };
  if (tile == 0) {
    publish(cells, node);
    return op.identity();
  }
  if (tile % 2 == 0) publish(node_at(tile), node);
  const unsigned parent = tile & (tile - 1);
  Awaited<T> last(node_at(tile - 1));
  Awaited<T> before(node_at(parent) + kCellsOf<T>);
  if (tile % 2 != 0) {
    node = op.exec(last.get(), node);
    for (unsigned size = 2; (tile & size) != 0; size *= 2)
      node = op.exec(Awaited<T>(node_at(tile - size)).get(), node);
    publish(node_at(tile), node);
  }
  const T prefix = op.exec(parent == 0 ? op.identity() : before.get(), last.get());
  publish(node_at(tile) + kCellsOf<T>, prefix);
  return prefix;
}

template <class Tile, class Op, class Chain>
struct ColumnJob {
  using T = CombinedBy<Op>;
  using Simd = typename Tile::Simd;
  using Pack = typename Simd::template Pack<T>;
  static constexpr int kWidth = Simd::kWidth;
  static constexpr int kPackBytes = static_cast<int>(std::bit_ceil(kWidth * sizeof(Words<T>)));
  static constexpr int kRows =
      std::clamp(256 / kPackBytes, 2, 16);  // For each thread: what its registers hold.
  static constexpr int kThreads = std::min(256, 32768 / kPackBytes);  // What shared memory holds a pack for.
  static_assert(kThreads * kRows >= kMinColumnTile, "lanefuse: this value is too large for a column scan");

  ColumnGrid grid;
  Scan<Op> scan;
  Cell* cells;
  Chain chain;

  /// What one thread works on.
  struct Share {
    int64_t x;
    int64_t first_step;
    int64_t z;
    unsigned tile;
  };

  [[nodiscard]] LF_DEVICE unsigned group() const { return threadIdx.x >> grid.pack_bits & last_group(); }
  [[nodiscard]] LF_DEVICE unsigned last_group() const { return (1U << grid.group_bits) - 1; }

  [[nodiscard]] LF_DEVICE Share share_of(unsigned block) const {
    // Tiles vary slowest, so that a tile's predecessors have a head start.
    const unsigned strip = block % grid.strips;
    const int64_t planes = block / grid.strips % grid.plane_blocks;
    const unsigned tile = block / grid.strips / grid.plane_blocks;
    return {((int64_t{strip} << grid.pack_bits) + threadIdx.x % (1U << grid.pack_bits)) * kWidth,
            ((int64_t{tile} << grid.group_bits) + group()) * kRows,
            (planes * kThreads + threadIdx.x) >> (grid.pack_bits + grid.group_bits), tile};
  }

  /// Calls `visit(row, tile, place)` for each of a thread's rows.
  template <class Visit>
  LF_DEVICE void for_each_row(const Share& share, const Visit& visit) const {
    const Extent& extent = grid.extent;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const int64_t step = share.first_step + row;
      const bool exists = share.x < extent.width && share.z < extent.depth && step < extent.height;
      const Position at{share.x, scan.reverse ? extent.height - 1 - step : step, share.z};
      // Only a plain view can be bound to a place that it doesn't have.
      visit(row, Tile{exists}, Place{exists || kWidth > 1 ? at : Position{}, 0, extent.width});
    }
  }

  /// Turns each row's elements into its results.
  LF_DEVICE void scan_rows(const Share& share, Pack (&rows)[kRows]) const {
    __shared__ Words<T> nodes[kWidth][kThreads];
    const Op& op = scan.op;
    const auto pack_of = [&](unsigned other_group) {
      const unsigned thread = threadIdx.x + ((other_group - group()) << grid.pack_bits);
      return Simd::template generate<T>([&](int lane) { return from_words<T>(nodes[lane][thread]); });
    };
    const auto share_node = [&](const Pack& node) {
      Simd::for_each_lane(node,
                          [&](int lane, const T& value) { nodes[lane][threadIdx.x] = to_words(value); });
    };

    // Each group ends up with the largest node that ends at it.
    Pack own = Simd::template generate<T>(
        [&](int lane) { return node_of<kRows>(op, [&](int row) { return rows[row][lane]; }); });
    share_node(own);
    __syncthreads();
    for (unsigned half = 1; half <= last_group(); half *= 2) {
      if ((~group() & (2 * half - 1)) == 0) share_node(own = Simd::map(op, pack_of(group() - half), own));
      __syncthreads();
    }

    Pack before = Simd::broadcast(op.identity());
    if (grid.tiles > 1) {
      // One thread for each column replaces the tile's node by the prefix before it.
      const unsigned pack = threadIdx.x / kWidth;
      const int64_t x = share.x + threadIdx.x - threadIdx.x % (1U << grid.pack_bits) * kWidth;
      if (pack >> grid.pack_bits == 0 && x < grid.extent.width) {
        Words<T>& node = nodes[threadIdx.x % kWidth][(last_group() << grid.pack_bits) + pack];
        const int64_t tile_pitch = grid.extent.width * 2 * kCellsOf<T>;
        Cell* const column = cells + share.z * grid.tiles * tile_pitch + x * 2 * kCellsOf<T>;
        node = to_words(look_up_column(op, column, tile_pitch, share.tile, from_words<T>(node)));
      }
      __syncthreads();
      before = pack_of(last_group());
    }
    for (int bit = grid.group_bits - 1; bit >= 0; --bit) {
      if ((group() >> bit & 1) != 0) before = Simd::map(op, before, pack_of((group() >> bit << bit) - 1));
    }

    T results[kRows][kWidth];
    Simd::for_each_lane(before, [&](int lane, const T& first) {
      prefixes_of<kRows>(
          op, first, [&](int row) { return rows[row][lane]; },
          [&](int row, const T& prefix) {
            results[row][lane] = scan.exclusive ? prefix : op.exec(prefix, rows[row][lane]);
          });
    });
#pragma unroll
    for (int row = 0; row < kRows; ++row)
      rows[row] = Simd::template generate<T>([&](int lane) { return results[row][lane]; });
  }
};

template <class Job>
__global__ void __launch_bounds__(Job::kThreads, 2) column_scan_kernel(const __grid_constant__ Job job) {
  using Pack = typename Job::Pack;
  auto share = job.share_of(blockIdx.x);
  if (job.grid.tiles > 1 || blockIdx.x < kFirstWave)
    job.for_each_row(
        share, [&](int /*row*/, auto tile, const Place& place) { job.chain.prefetch(tile, place.start); });
  wait_for_earlier_kernels();
  if (job.grid.tiles > 1) share = job.share_of(take_ticket(job.cells));
  Pack rows[Job::kRows];
  job.for_each_row(share, [&](int row, auto tile, const Place& place) {
    job.chain.run(tile, Handover<Pack, false>{&rows[row]}, place, TransformDPP{});
  });
  job.scan_rows(share, rows);
  job.for_each_row(share, [&](int row, auto tile, const Place& place) {
    job.chain.run(tile, Handover<Pack, true>{&rows[row]}, place, TransformDPP{});
  });
}

template <TF kFusion, class Tile, class Op, class... Steps>
void launch_column_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, const Scan<Op>& scan,
                        const Steps&... steps) {
  using Job = ColumnJob<Tile, Op, Task<kFusion, TransformDPP, Steps...>>;
  const auto bits_for = [](int64_t count) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
  };
  const int thread_bits = bits_for(Job::kThreads);
  const int row_bits = bits_for(extent.width / Job::kWidth);
  // Tiles are as tall as they can be while each of their rows is a cache line. Half a line will do if that
  // spares the look-back.
  const int height_bits = bits_for(ceil_div(extent.height, Job::kRows));
  const int line_bits = Job::kWidth == 1 ? 5 : 3;
  const int narrowest = std::min({row_bits, line_bits - (height_bits + line_bits == thread_bits + 1 ? 1 : 0),
                                  bits_for(Job::kThreads * Job::kRows / kMinColumnTile),
                                  bits_for(Job::kThreads / Job::kWidth)});
  const int group_bits = std::min(height_bits, thread_bits - narrowest);
  const int pack_bits = std::min(row_bits, thread_bits - group_bits);
  const int64_t strips = ceil_div(extent.width, Job::kWidth << pack_bits);
  const int64_t tiles = ceil_div(extent.height, Job::kRows << group_bits);
  const int64_t plane_blocks = ceil_div(extent.depth, Job::kThreads >> (pack_bits + group_bits));
  const int64_t cells = extent.depth * tiles * extent.width * 2 * kCellsOf<CombinedBy<Op>>;
  const Job job{{extent, pack_bits, group_bits, static_cast<unsigned>(strips), static_cast<unsigned>(tiles),
                 static_cast<unsigned>(plane_blocks)},
                scan,
                tiles > 1 ? cleared_cells(stream, scratch, cells) : nullptr,
                {{}, {steps...}}};
  launch<column_scan_kernel<Job>>(stream, strips * tiles * plane_blocks, {Job::kThreads}, job);
}

template <TF kFusion, class Op, class... Steps>
void run_column_scan(CudaStream stream, const Extent& extent, const Scratch& scratch, const Scan<Op>& scan,
                     const Steps&... steps) {
  using Packing = Simd<kNarrowestPackWidth<Steps...>>;
  if constexpr (kFusion == TF::ENABLED && (AlwaysWide<Steps> && ...) && Packing::kWidth > 1) {
    if (can_lower_all<Packing>(extent, steps...))
      return launch_column_scan<kFusion, PackTile<Packing, true>>(stream, extent, scratch, scan,
                                                                  lowered(steps)...);
  }
  // Neighbouring threads take neighbouring columns, so single elements still make whole sectors.
  launch_column_scan<kFusion, PackTile<Simd<1>, false>>(stream, extent, scratch, scan, steps...);
}

}  // namespace lanefuse::detail::cuda
