// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

enum class LinearActivation : uint8_t { kNone, kSilu, kGelu, kGeluTanh, kRelu, kRelu2, kGptOss };

}  // namespace lanefuse
