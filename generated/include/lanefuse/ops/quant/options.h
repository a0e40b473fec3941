// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

enum class WeightFormat : uint8_t { kFp8Block, kFp8Row, kInt4, kMxfp4 };

}  // namespace lanefuse
