#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>
#include <lanefuse/ops/memory/fill.h>

namespace lanefuse {

struct Margins {
  int64_t left = 0;
  int64_t top = 0;
  int64_t right = 0;
  int64_t bottom = 0;
};

enum class BorderMode : uint8_t {
  kReplicate,  ///< aaa|abcd|ddd
  kReflect,    ///< dcb|abcd|cba
};

namespace detail {

template <class Source>
struct BorderRead final {
  static constexpr bool kFixedGeometry = true;
  Source source;
  int64_t left;
  int64_t top;
  int64_t width;
  int64_t height;
  ValueOf<Source> fill;
  bool fills;
  BorderMode mode;

  [[nodiscard]] LF_FN Extent extent() const { return {width, height, extent_of(source).depth}; }

  [[nodiscard]] LF_FN ForwardedAccess<Source> forwarded_access(Position at) const {
    const Extent size = extent_of(source);
    const int64_t x = at.x - left;
    const int64_t y = at.y - top;
    const bool between_sides = is_below(x, size.width);
    if (fills && !(between_sides && is_below(y, size.height))) return {nullptr, at, x < 0 ? -x : kAllColumns};
    return {
        &source, {folded(x, size.width), folded(y, size.height), at.z}, between_sides ? size.width - x : 1};
  }

  [[nodiscard]] LF_FN ValueOf<Source> exec(Position at) const {
    const auto access = forwarded_access(at);
    return access.op != nullptr ? access.op->exec(access.position) : fill;
  }
  void for_each_part(const auto& visit) const { visit(source); }

 private:
  [[nodiscard]] LF_FN int64_t folded(int64_t index, int64_t size) const {
    if (is_below(index, size)) return index;
    if (mode == BorderMode::kReplicate || size == 1) return index < 0 ? 0 : size - 1;
    return reflected(index, size);
  }

  static LANEFUSE_DETAIL_RARE_FN int64_t reflected(int64_t index, int64_t size) {
    const int64_t period = 2 * (size - 1);
    const int64_t phase = (index < 0 ? -index : index) % period;
    return phase < size ? phase : period - phase;
  }
};

}  // namespace detail

/// Adds margins of any size around each plane of the Read before it. `outside` is a BorderMode, or the
/// constant to fill them with.
template <class Outside>
struct Border {
  static constexpr bool kReadsBack = true;
  Margins margins;
  Outside outside;

  template <ReadOperation Source>
  [[nodiscard]] detail::BorderRead<Source> over(const Source& source) const {
    constexpr int64_t kWidest = std::numeric_limits<int32_t>::max();
    const auto [left, top, right, bottom] = margins;
    if (std::min({left, top, right, bottom}) < 0 || std::max({left, top, right, bottom}) > kWidest) {
      detail::refuse("Border", "margins must be from 0 to ", kWidest, ", but are (left ", left, ", top ", top,
                     ", right ", right, ", bottom ", bottom, ')');
    }
    const Extent size = extent_of(source);
    detail::BorderRead<Source> read{source, left,  top, left + size.width + right, top + size.height + bottom,
                                    {},     false, {}};
    if constexpr (std::same_as<Outside, BorderMode>) {
      if (size.width == 0 || size.height == 0)
        detail::refuse("Border", "an image of extent ", size, " has no pixel to repeat");
      read.mode = outside;
    } else {
      read.fill = detail::checked_fill<ValueOf<Source>>("Border", "the fill", outside);
      read.fills = true;
    }
    return read;
  }
};
template <class Outside>
Border(Margins, Outside) -> Border<Outside>;

}  // namespace lanefuse
