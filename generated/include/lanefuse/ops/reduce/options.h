// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

enum class ReduceOp : uint8_t { kSum, kMean, kMax, kMin, kArgmax, kLogsumexp };

enum class WeighedReduceOp : uint8_t { kMax, kMin, kLogsumexp };

}  // namespace lanefuse
