#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>
#include <lanefuse/core/math/divisor.h>

namespace lanefuse {

/// Gives each element of a Read to `times` columns in a row, as for a scale that a block of columns shares.
/// With a `width`, the row is cut short there, or starts over as often as it takes.
template <ReadOperation Source>
class RepeatRead final {
 public:
  using RepeatedSource = Source;
  static constexpr bool kBroadcasts = detail::Broadcasts<Source>;

  RepeatRead(const Source& source, int64_t times, std::optional<int64_t> width = {})
      : source_(source),
        times_(static_cast<int32_t>(times)),
        period_(static_cast<int32_t>(extent_of(source).width)),
        width_(width.value_or(int64_t{times_} * period_)),
        starts_over_(width_ > int64_t{times_} * period_),
        by_times_(times),
        by_period_(period_) {
    if (times < 1 || times > INT32_MAX)
      detail::refuse("RepeatRead", "times must be from 1 to 2^31 - 1, but is ", times);
    if (width_ < 0 || std::max(width_, extent_of(source).width) > INT32_MAX || (width_ > 0 && period_ == 0)) {
      detail::refuse("RepeatRead", "a row of ", extent_of(source).width, " elements can't fill a width of ",
                     width_, "; both must be below 2^31");
    }
    if constexpr (detail::Direct<Source>) {
      const auto& view = source.contiguous_data();
      const detail::Layout& layout = detail::layout_of(view);
      const auto steps = static_cast<uintptr_t>(layout.pitches().y | layout.pitches().z) *
                         sizeof(*detail::first_channel(view.data()));
      const bool is_aligned =
          layout.has_plane_pitch() && (reinterpret_cast<uintptr_t>(view.data()) | steps) % 16 == 0;
      if (times == 1 && is_aligned && layout.pitches().x == layout.channels() &&
          std::has_single_bit(static_cast<unsigned>(period_)))
        cycle_mask_ = period_ - 1;
    }
  }

  [[nodiscard]] LF_FN Extent extent() const {
    return {width_, extent_of(source_).height, extent_of(source_).depth};
  }
  [[nodiscard]] LF_FN ValueOf<Source> exec(Position at) const {
    return source_.exec({locate(at.x).column, at.y, at.z});
  }
  void for_each_part(const auto& visit) const { visit(source_); }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  struct Located {
    int column;
    int repeats_left;
    int columns_left;
  };
  [[nodiscard]] LF_FN Located locate(int64_t x) const {
    const auto own = static_cast<unsigned>(x) & INT32_MAX;  // A pack past the end may ask too.
    const unsigned run = own / by_times_;
    const auto column =
        static_cast<int>(starts_over_ ? run - run / by_period_ * period_
                                      : lanefuse::min(run, static_cast<unsigned>(period_ - 1)));
    return {column, static_cast<int>((run + 1) * times_ - own), period_ - column};
  }
  [[nodiscard]] LF_FN const Source& source() const { return source_; }
  /// Where aligned rows of a power of two just start over, their length less 1; and else -1.
  [[nodiscard]] LF_FN int cycle_mask() const { return cycle_mask_; }
  [[nodiscard]] LF_FN int times() const { return times_; }

 private:
  Source source_;
  int32_t times_;
  int32_t period_;
  int64_t width_;
  bool starts_over_;
  int32_t cycle_mask_ = -1;
  detail::Divisor by_times_;
  detail::Divisor by_period_;
};

}  // namespace lanefuse
