#pragma once

#include <lanefuse/ops/scan/cumsum.h>
#include <lanefuse/ops/scan/scan_kernel.h>

namespace lanefuse::detail {

template <>
struct Definition<CumsumArgs> : ScanKernels<Definition<CumsumArgs>, Sum> {
  static constexpr const char* kName = "cumsum";
};

}  // namespace lanefuse::detail
