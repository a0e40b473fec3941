// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

struct ScanConfig {
  Commitment<int64_t> M{};
  Commitment<int64_t> N{};
  Commitment<DType> dtype{};
  int dim = -1;
  bool exclusive = false;
  bool reverse = false;
};

}  // namespace lanefuse
