#pragma once

#include <lanefuse/core/data/layout.h>

namespace lanefuse::detail {

/// The bytes that a view covers.
struct Footprint {
  const void* data = nullptr;
  const Layout* layout = nullptr;
  int64_t unit_size = 0;  ///< Of what the strides count.
};

/// Whether both put each position at the same address.
bool same_elements(const Footprint& a, const Footprint& b);

// These are exact for all but contrived strides, where they give up and answer false.
bool provably_overlap(const Footprint& a, const Footprint& b);
bool provably_overlaps_itself(const Layout& layout);

}  // namespace lanefuse::detail
