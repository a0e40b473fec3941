#pragma once

#include <lanefuse/ops/scan/cumprod.h>
#include <lanefuse/ops/scan/scan_kernel.h>

namespace lanefuse::detail {

template <>
struct Definition<CumprodArgs> : ScanKernels<Definition<CumprodArgs>, Product> {
  static constexpr const char* kName = "cumprod";
};

}  // namespace lanefuse::detail
