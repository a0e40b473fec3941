#pragma once

#include <lanefuse/ops/scan/cumsum.h>
#include <lanefuse/ops/scan/scans.h>

namespace lanefuse::detail {

template <>
struct Definition<CumsumArgs> : ScanOf<Sum> {};

}  // namespace lanefuse::detail
