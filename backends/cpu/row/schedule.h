#pragma once

#include <lanefuse/backends/cpu/row/tile.h>
#include <lanefuse/backends/cpu/runtime/float_mode.h>
#include <lanefuse/backends/cpu/runtime/threads.h>
#include <lanefuse/backends/cpu/tuning.h>
#include <lanefuse/core/execution_model/launch/operand_checks.h>

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

inline bool should_stream(const Work& work, const Traffic& traffic) {
  // Gathered packs come so slowly that half a line is flushed before the other half is there.
  if (traffic.gathers && kLanes * traffic.widest_written < 64) return false;
  // In place, the lines are in the cache already.
  return !work.in_place && work.bytes_read + work.bytes_written >= kMinStreamedBytes;
}

/// The threads and the kind of stores for one call. It lives as long as that does.
template <TF kFusion>
class Schedule {
 public:
  Schedule(CpuStream stream, const Work& work, const Traffic& traffic)
      : threads_(team_size(stream, work.bytes_read + work.bytes_written)),
        simd_{should_stream(work, traffic)},
        extent_(work.extent) {}

  [[nodiscard]] int threads() const { return threads_; }

  /// Calls `body(begin, end)` on each thread that gets some of `units`.
  template <class Body>
  void for_each_range(int64_t units, const Body& body) const {
    parallel_for(threads_, units, [&](int64_t begin, int64_t end) LANEFUSE_DETAIL_FLATTEN {
      body(begin, end);
      if (simd_.streaming) hwy::FlushStream();
    });
  }

  /// Calls `body(unit)` for each of `units`, over the threads.
  template <class Body>
  void for_each(int64_t units, const Body& body) const {
    for_each_range(units, [&](int64_t begin, int64_t end) LANEFUSE_DETAIL_INLINE {
      for (int64_t unit = begin; unit < end; ++unit) body(unit);
    });
  }

  /// Runs a program on one of a row's windows of kWindow elements. It prefetches the one `ahead` windows on.
  template <int kWindow, class Link, class Program, class... Operands>
  LF_FN void run(WindowIndex at, int64_t ahead, Link link, const Program& program,
                 const Operands&... operands) const {
    const auto length_of = [&](int64_t window) {
      return static_cast<int>(std::min<int64_t>(kWindow, extent_.width - window * kWindow));
    };
    const auto start_of = [&](int64_t window) {
      return window_start(extent_.width, window * kWindow, length_of(window), at.from_end);
    };
    const Place place = place_of(extent_, at.row, start_of(at.window));
    const bool ends_row = (at.window + ahead) * kWindow >= extent_.width;
    const Position next{start_of(ends_row ? 0 : at.window + ahead), place.start.y + (ends_row ? 1 : 0),
                        place.start.z};
    run_window<kFusion, Link>(tile<kWindow>(length_of(at.window), next, at.from_end, operands...), link,
                              place, program, operands...);
  }

  /// A tile that prefetches from `next` on.
  template <int kCapacity, class... Operands>
  [[nodiscard]] LF_FN Tile<SimdFor<kFusion>, kCapacity> tile(int length, Position next, bool from_end,
                                                             const Operands&... operands) const {
    return {simd_, length, upcoming(next, operands...), from_end};
  }

 private:
  /// In the first plain input. It may be just past the view, which is harmless to a prefetch.
  template <class Operand, class... Rest>
  [[nodiscard]] LF_FN Prefetcher upcoming(Position next, const Operand& operand, const Rest&... rest) const {
    if constexpr (Direct<Operand> && ReadOperation<Operand>) {
      const auto& view = operand.contiguous_data();
      return {advanced(view.data(), layout_of(view).offset(next)), sizeof(ValueOf<Operand>)};
    } else if constexpr (sizeof...(Rest) > 0) {
      return upcoming(next, rest...);
    } else {
      return {this, 0};
    }
  }

  DefaultFloatMode float_mode_;  // For what the caller combines between the threads' turns.
  int threads_;
  SimdFor<kFusion> simd_;
  Extent extent_;
};

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
