// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

enum class LossReduction : uint8_t { kNone, kMean, kSum };

}  // namespace lanefuse
