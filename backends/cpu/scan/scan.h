#pragma once

#include <lanefuse/backends/cpu/scan/short_rows.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Carries the prefix through consecutive windows, from a start where it is known.
template <class T>
class RunningPrefix {
 public:
  RunningPrefix(const T& before, bool stores) : before_(before), stores_(stores) {}

  static bool computes() { return true; }
  [[nodiscard]] bool stores() const { return stores_; }

  template <class Op>
  T carry(const Op& op, const T& node) {
    const T prefix = nodes_.prefix(op, before_, count_);
    nodes_.push(op, count_++, node);
    return prefix;
  }

  template <class Op>
  [[nodiscard]] T root(const Op& op) const {
    return nodes_.root(op, count_);
  }

 private:
  NodeStack<T> nodes_;
  int64_t count_ = 0;
  T before_;
  bool stores_;
};

static_assert(CarryingLink<RunningPrefix<float>> &&
              ScanningTile<Tile<VectorSimd, kScanWindow>, RunningPrefix>);

/// Splits a row among the threads, in rounds of one chunk each. A thread finds its chunk's node; once all
/// have, it knows the prefix and scans the chunk, which is still in its cache. Meanwhile it prefetches its
/// next one.
template <class Op, class Schedule, class ScanWindows>
void scan_together(const Op& op, const Schedule& schedule, int64_t windows, const ScanWindows& scan_windows) {
  using T = CombinedBy<Op>;
  constexpr int64_t kMostSeats = 256;
  LocalArray<T, kMostSeats> handed_over;  // A chunk's node on the way up, and its prefix on the way back.
  const int64_t chunks = ceil_div(windows, kWindowsPerChunk);
  const int64_t seats = std::min<int64_t>(schedule.threads(), kMostSeats);
  RunningPrefix<T> row(op.identity(), true);
  for (int64_t first = 0; first - seats < chunks; first += seats) {
    schedule.for_each(seats, [&](int64_t seat) {
      for (const int64_t chunk : {first - seats + seat, first + seat}) {
        if (chunk < 0 || chunk >= chunks) continue;
        RunningPrefix<T> link(chunk < first ? handed_over[seat] : op.identity(), chunk < first);
        scan_windows(chunk * kWindowsPerChunk, std::min(windows, (chunk + 1) * kWindowsPerChunk),
                     link.stores() ? seats * kWindowsPerChunk : 1, link);
        handed_over[seat] = link.root(op);
      }
    });
    for (int64_t seat = 0; seat < std::min(seats, chunks - first); ++seat)
      handed_over[seat] = row.carry(op, handed_over[seat]);
  }
}

template <TF kFusion, class Op, class... Steps>
void run_scan(CpuStream stream, const Work& work, const Scan<Op>& scan, const Steps&... steps) {
  const auto op = joining(scan.op);
  using Link = RunningPrefix<Joined<Op>>;
  const Schedule<kFusion> schedule(stream, work, kTrafficOf<Steps...>);
  if constexpr (kFusion == TF::ENABLED && !kChecked && ScansSideBySide<Op>) {
    if (has_short_dense_rows(work.extent, steps...))
      return scan_short_rows<Op>(schedule, work.extent, steps...);
  }
  const int64_t windows = ceil_div(work.extent.width, kScanWindow);
  // Not inlined, so that the chain is compiled once for both uses.
  const auto scan_windows = [&](int64_t row, int64_t begin, int64_t end, int64_t ahead, Link& link)
                                __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN {
                                  for (int64_t window = begin; window < end; ++window) {
                                    schedule.template run<kScanWindow, Link&>(
                                        {row, window, scan.reverse}, ahead, link, TransformDPP{}, steps...);
                                  }
                                };
  if (work.extent.rows() >= std::min<int64_t>(schedule.threads(), windows / kWindowsPerChunk)) {
    schedule.for_each(work.extent.rows(), [&](int64_t row) {
      Link link(op.identity(), true);
      scan_windows(row, 0, windows, 1, link);
    });
    return;
  }
  for (int64_t row = 0; row < work.extent.rows(); ++row) {
    scan_together(op, schedule, windows, [&](int64_t begin, int64_t end, int64_t ahead, Link& link) {
      scan_windows(row, begin, end, ahead, link);
    });
  }
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
