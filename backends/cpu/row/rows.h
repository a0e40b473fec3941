#pragma once

#include <lanefuse/backends/cpu/row/replay_log.h>
#include <lanefuse/backends/cpu/row/schedule.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

using Replay = detail::Replay<ReplayLog>;

/// One thread has each of a Replay's windows to itself.
inline constexpr auto kNobodyToMeet = [] {};

/// Splits each of Replay's passes over one row among the threads. `run_window(index, link)` runs the program.
template <class Schedule, class RunWindow>
void replay_together(const Schedule& schedule, int64_t windows, const RunWindow& run_window) {
  std::array<AnyValue, 256> nodes;
  // A power of two, so that each part is a node.
  const auto part_windows =
      static_cast<int64_t>(std::bit_ceil(ceil_div(static_cast<size_t>(windows), nodes.size())));
  const int64_t parts = ceil_div(windows, part_windows);
  ReplayLog row;
  while (true) {
    const size_t known = row.results.size();
    bool learned = false;
    bool needs_whole_row = false;
    schedule.for_each(parts, [&](int64_t part) {
      const int64_t first = part * part_windows;
      ReplayLog own;
      own.results = row.results;
      Replay replay(own, std::min(part_windows, windows - first), known);
      const bool learns =
          replay.pass([&](int64_t window) { run_window(first + window, replay); }, kNobodyToMeet);
      if (learns) std::ranges::copy(std::span(own.results).subspan(known), nodes[part].bytes.begin());
      if (part == 0) std::tie(learned, needs_whole_row) = std::pair(learns, replay.needs_whole_row());
    });
    if (needs_whole_row) {
      return schedule.for_each(1, [&](int64_t /*only*/) {
        Replay whole(row, windows);
        whole.resume_after(known);
        whole.run([&](int64_t window) { run_window(window, whole); }, kNobodyToMeet);
      });
    }
    if (!learned) return;
    // Only the program knows how its nodes combine.
    Replay join(row, parts, known, nodes.data());
    join.pass([&](int64_t /*part*/) { run_window(0, join); }, kNobodyToMeet);
  }
}

template <TF kFusion, class Program, class... Operands>
void run_rows(CpuStream stream, const Work& work, const Program& program, const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  constexpr int kWindow = kKind == RowKind::kReducing     ? kReducingWindow
                          : kKind == RowKind::kColumnwise ? kColumnwiseWindow
                          : kKind == RowKind::kSelecting  ? kMaxSelectionLength
                                                          : kPieceLength;
  const Schedule<kFusion> schedule(stream, work, kTrafficOf<Operands...>);
  const int64_t rows = work.extent.rows();
  const int64_t windows = ceil_div(work.extent.width, kWindow);
  if constexpr (kKind == RowKind::kReducing) {
    // Not inlined, so that the program is compiled once for all uses.
    const auto run = [&](int64_t begin, int64_t end, int64_t window,
                         Replay& replay) __attribute__((noinline)) LANEFUSE_DETAIL_FLATTEN {
      for (int64_t row = begin; row < end; ++row)
        schedule.template run<kWindow, Replay&>({row, window}, 1, replay, program, operands...);
    };
    if (rows < std::min<int64_t>(schedule.threads(), windows)) {
      for (int64_t row = 0; row < rows; ++row)
        replay_together(schedule, windows,
                        [&](int64_t window, Replay& replay) { run(row, row + 1, window, replay); });
      return;
    }
    schedule.for_each_range(rows, [&](int64_t begin, int64_t end) {
      // Rows that fit in a window leave nothing in their Replay, so they can share one.
      const int64_t step = windows == 1 ? end - begin : 1;
      ReplayLog log;
      for (int64_t row = begin; row < end; row += step) {
        Replay replay(log, windows);
        replay.run([&](int64_t window) { run(row, row + step, window, replay); }, kNobodyToMeet);
      }
    });
  } else {
    schedule.for_each_range(rows * windows, [&](int64_t begin, int64_t end) {
      WindowIndex at{begin / windows, begin % windows};
      for (int64_t unit = begin; unit < end; ++unit) {
        schedule.template run<kWindow>(at, 1, Unlinked{}, program, operands...);
        if (++at.window == windows) at = {at.row + 1, 0};
      }
    });
  }
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
