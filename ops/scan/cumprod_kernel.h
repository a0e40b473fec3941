#pragma once

#include <lanefuse/ops/scan/cumprod.h>
#include <lanefuse/ops/scan/scans.h>

namespace lanefuse::detail {

template <>
struct Definition<CumprodArgs> : ScanOf<Product> {};

}  // namespace lanefuse::detail
