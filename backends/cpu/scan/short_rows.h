#pragma once

#include <lanefuse/backends/cpu/row/schedule.h>
#include <lanefuse/backends/cpu/simd/square.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>

// A short row would leave most lanes of its tree idle. So dense ones are loaded and stored as one long row,
// and scanned kLanes at a time, each in a lane of its own.

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

inline constexpr int kLongestShortRow = kScanWindow / 16;

template <class Op>
concept ScansSideBySide = Word<CombinedBy<Op>> && !LaneByLane<Op> && !kIsFloatProduct<Op>;

/// The link for a window of whole rows.
template <class Op>
class SideBySide {
  using T = CombinedBy<Op>;

 public:
  using Window = Tile<VectorSimd, kScanWindow>;
  static constexpr bool kScansItself = true;

  explicit SideBySide(int width) : width_(width) {}

  static bool computes() { return true; }
  static bool stores() { return true; }

  template <class Expr>
  LF_FN auto scan(const Window& tile, const Scan<Op>& step, const Expr& elements) {
    tile.evaluate(elements, [&](const auto& slot, const Lanes<T>& pack) { elements_[slot.index] = pack; });
    const auto scan_all = [&] {
      scan_rows(step, tile.length(), tile.prefetcher().most(ceil_div(tile.length(), kLanes)));
    };
    const Reference results{{}, results_.data()};
    if constexpr (std::same_as<Op, Sum<float>>) {
      if (tile.may_reach(Reference{{}, elements_.data()}, kHugeTerm)) [[unlikely]] {
        scan_split(ceil_div(tile.length(), kLanes), scan_all);
        return results;
      }
    }
    scan_all();
    return results;
  }

 private:
  using Reference = typename Kept<T, Window>::Reference;

  /// The Operation, on a column of kLanes rows.
  struct InLanes {
    Op op;

    [[nodiscard]] LF_FN Lanes<T> identity() const { return op.identity(); }
    [[nodiscard]] LF_FN Lanes<T> exec(Lanes<T> a, Lanes<T> b) const { return mapped(op, a, b); }
  };

  static constexpr int kRun = 4;

  /// Scans each half of the Splits by itself.
  [[gnu::noinline]] void scan_split(int packs, const auto& scan_all) {
    ArenaArray<Lanes<Split>, Window::kPacks> splits;
    for (int i = 0; i < packs; ++i) splits[i] = mapped(ToSplit{}, elements_[i]);
    for (int half = 0; half < 2; ++half) {
      for (int i = 0; i < packs; ++i) elements_[i] = splits[i].raw[half];
      scan_all();
      for (int i = 0; i < packs; ++i) splits[i].raw[half] = results_[i];
    }
    for (int i = 0; i < packs; ++i) results_[i] = mapped(FromSplit{}, splits[i]);
  }

  [[gnu::noinline]] LANEFUSE_DETAIL_FLATTEN void scan_rows(const Scan<Op>& step, int length, auto ahead) {
    const int width = width_;
    const int group = kLanes * width;
    T* const elements = reinterpret_cast<T*>(elements_.data());
    T* const results = reinterpret_cast<T*>(results_.data());
    Lanes<T>* const columns = columns_.data() + kRun;  // A reverse scan's last run may start before them.
    std::fill(elements + length, elements + ceil_div(length, group) * group + kLanes, step.op.identity());
    std::fill(columns - kRun, columns, Lanes<T>(step.op.identity()));
    for (int first = 0; first < length; first += group) {
      for (int x = 0; x < width; x += kLanes)
        turn(elements + first + x, width, reinterpret_cast<T*>(columns + x), kLanes);
      scan_columns(step, step.reverse ? columns + width - 1 : columns, step.reverse ? -1 : 1, ahead);
      // From the end, since a row's last pack may reach into the next row.
      for (int x = (width - 1) / kLanes * kLanes; x >= 0; x -= kLanes)
        turn(reinterpret_cast<T*>(columns + x), kLanes, results + first + x, width);
    }
    // Later steps may index or divide by what they are given, so the last pack holds only real results.
    if (length % kLanes != 0) Lanes<T>(results[length - 1]).store(results + length);
  }

  LF_FN void scan_columns(const Scan<Op>& step, Lanes<T>* columns, ptrdiff_t direction, auto& ahead) const {
    const InLanes op{step.op};
    const bool exclusive = step.exclusive;
    // For each set bit of the number of runs so far, a node and the prefix before it.
    std::array<Lanes<T>, std::bit_width(unsigned{kLongestShortRow / kRun}) + 1> nodes, before;
    before[0] = op.identity();
    size_t depth = 0;
    for (int run = 0, runs = ceil_div(width_, kRun); run < runs; ++run, columns += direction * kRun) {
      for (int i = 0; i < kRun; ++i) ahead.at(i);
      const auto values =
          with_indices<kRun>([&](auto... i) { return std::array{columns[i * direction]...}; });
      const auto value_at = [&](int i) { return values[i]; };
      prefixes_of<kRun>(op, before[depth], value_at, [&](int i, Lanes<T> prefix) {
        columns[i * direction] = exclusive ? prefix : op.exec(prefix, values[i]);
      });
      Lanes<T> node = node_of<kRun>(op, value_at);
      for (int siblings = run; siblings % 2 != 0; siblings /= 2) node = op.exec(nodes[--depth], node);
      nodes[depth] = node;
      before[depth + 1] = op.exec(before[depth], node);
      ++depth;
    }
  }

  static LF_FN void turn(const T* from, ptrdiff_t from_pitch, T* to, ptrdiff_t to_pitch) {
    const Square turned = transposed(with_indices<kLanes>([&](auto... i) {
      return Square{hn::BitCast(FloatTag{}, Lanes<T>::load(from + i * from_pitch).raw)...};
    }));
    with_indices<kLanes>(
        [&](auto... i) { (Lanes<T>(hn::BitCast(Tag<T>{}, turned[i])).store(to + i * to_pitch), ...); });
  }

  int width_;
  ArenaArray<Lanes<T>, Window::kPacks + 1> elements_;
  ArenaArray<Lanes<T>, Window::kPacks + 1> results_;
  ArenaArray<Lanes<T>, kRun + kLongestShortRow> columns_;
};

template <class... Steps>
bool has_short_dense_rows(const Extent& extent, const Steps&... steps) {
  return extent.width <= kLongestShortRow && extent.rows() >= kLanes && (is_dense_over(extent, steps) && ...);
}

template <class Op, class... Steps>
void scan_short_rows(const Schedule<TF::ENABLED>& schedule, const Extent& extent, const Steps&... steps) {
  const int width = static_cast<int>(extent.width);
  const int64_t full = kScanWindow / (kLanes * width) * (kLanes * width);
  const int64_t elements = extent.elements();
  schedule.for_each_range(ceil_div(elements, full), [&](int64_t begin, int64_t end) {
    SideBySide<Op> link(width);
    for (int64_t x = begin * full; x < std::min(elements, end * full); x += full) {
      const auto length = static_cast<int>(std::min(full, elements - x));
      run_window<TF::ENABLED, SideBySide<Op>&>(
          schedule.tile<kScanWindow>(length, {x + full}, false, steps...), link, {{x}, 0, elements},
          TransformDPP{}, steps...);
    }
  });
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
