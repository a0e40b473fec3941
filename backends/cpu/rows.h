#pragma once

#include <lanefuse/backends/cpu/threads.h>
#include <lanefuse/backends/cpu/tile.h>
#include <lanefuse/core/execution_model/workload.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Past this much traffic the output would leave the caches before anyone reads it.
inline constexpr int64_t kMinStreamedBytes = int64_t{16} << 20;

inline bool should_stream(const Workload& work, const Traffic& traffic) {
  // Gathered packs come so slowly that half a line is flushed before the other half is there.
  if (traffic.gathers && kLanes * traffic.widest_written < 64) return false;
  // In place, the lines are in the cache already.
  return !work.in_place && work.bytes_read + work.bytes_written >= kMinStreamedBytes;
}

/// The threads and the kind of stores for one call.
template <TF kFusion>
class Schedule {
 public:
  Schedule(CpuStream stream, const Workload& work, const Traffic& traffic)
      : threads_(team_size(stream, work.bytes_read + work.bytes_written)),
        simd_{should_stream(work, traffic)},
        extent_(work.extent) {}

  [[nodiscard]] int threads() const { return threads_; }

  /// Calls `body(unit)` for each of `units`, over the threads.
  template <class Body>
  void for_each(int64_t units, const Body& body) const {
    parallel_for(threads_, units, [&](int64_t begin, int64_t end) __attribute__((flatten)) {
      for (int64_t unit = begin; unit < end; ++unit) body(unit);
      if (simd_.streaming) hwy::FlushStream();
    });
  }

  template <int kWindow, class Link, class Program, class... Operands>
  LF_FN void run(int64_t row, int64_t window, Link link, const Program& program,
                 const Operands&... operands) const {
    const int64_t start = window * kWindow;
    const auto length = static_cast<int>(std::min<int64_t>(kWindow, extent_.width - start));
    const Place place = place_of(extent_, row, start);
    const bool ends_row = start + length == extent_.width;
    const Position next{ends_row ? 0 : start + length, place.start.y + (ends_row ? 1 : 0), place.start.z};
    run_window<kFusion, Link>(Tile<SimdFor<kFusion>, kWindow>(simd_, length, upcoming(next, operands...)),
                              link, place, program, operands...);
  }

 private:
  /// In the first plain input. It may be just past the view, which is harmless to a prefetch.
  template <class Operand, class... Rest>
  [[nodiscard]] LF_FN Upcoming upcoming(Position next, const Operand& operand, const Rest&... rest) const {
    if constexpr (Direct<Operand> && ReadOperation<Operand>) {
      const auto& view = operand.contiguous_data();
      return {reinterpret_cast<const std::byte*>(advanced(view.data(), view.layout().offset(next))),
              sizeof(ValueOf<Operand>)};
    } else if constexpr (sizeof...(Rest) > 0) {
      return upcoming(next, rest...);
    } else {
      return {reinterpret_cast<const std::byte*>(this), 0};
    }
  }

  int threads_;
  SimdFor<kFusion> simd_;
  Extent extent_;
};

template <TF kFusion, class Program, class... Operands>
void run_rows(CpuStream stream, const Workload& work, const Program& program, const Operands&... operands) {
  constexpr RowKind kKind = kind_of<Program>();
  // A kept float takes 4 * kWindow bytes of stack.
  constexpr int kWindow = kKind == RowKind::kReducing     ? 32768
                          : kKind == RowKind::kColumnwise ? 2048
                                                          : kMaxSelectionLength;
  const Schedule<kFusion> schedule(stream, work, kTrafficOf<Operands...>);
  const int64_t windows = ceil_div(work.extent.width, kWindow);
  if constexpr (kKind == RowKind::kReducing) {
    schedule.for_each(work.extent.rows(), [&](int64_t row) {
      Replay::Memory memory;
      Replay replay(memory, windows);
      replay.run([&](int64_t window) {
        schedule.template run<kWindow, Replay&>(row, window, replay, program, operands...);
      });
    });
  } else {
    schedule.for_each(work.extent.rows() * windows, [&](int64_t unit) {
      const int64_t row = windows == 1 ? unit : unit / windows;
      schedule.template run<kWindow>(row, unit - row * windows, Unlinked{}, program, operands...);
    });
  }
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
