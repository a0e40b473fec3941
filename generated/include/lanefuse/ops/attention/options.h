// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

}  // namespace lanefuse
