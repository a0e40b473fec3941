#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>
#include <lanefuse/ops/image/box.h>

namespace lanefuse {
namespace detail {

template <class Source>
struct CropRead final {
  static constexpr bool kKeepsColumns = true;
  static constexpr bool kFixedGeometry = true;
  Source source;
  Box box;

  [[nodiscard]] LF_FN Extent extent() const { return {box.width, box.height, extent_of(source).depth}; }
  [[nodiscard]] LF_FN ForwardedAccess<Source> forwarded_access(Position at) const {
    return {&source, {box.x + at.x, box.y + at.y, at.z}};
  }
  [[nodiscard]] LF_FN ValueOf<Source> exec(Position at) const {
    return source.exec(forwarded_access(at).position);
  }
  void for_each_part(const auto& visit) const { visit(source); }
};

}  // namespace detail

/// Keeps one box of each plane of the Read before it.
struct Crop {
  static constexpr bool kReadsBack = true;
  Box box;

  template <ReadOperation Source>
  [[nodiscard]] detail::CropRead<Source> over(const Source& source) const {
    if (!detail::lies_in(box, extent_of(source)))
      detail::refuse("Crop", "the box ", box, " is not inside its image of extent ", extent_of(source));
    return {source, box};
  }
};

}  // namespace lanefuse
