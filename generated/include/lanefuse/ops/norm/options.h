// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/spec.h>

namespace lanefuse {

enum class GateActivation : uint8_t { kSilu, kGelu, kGeluTanh };

struct LayerNormConfig {
  Commitment<int64_t> M{};
  Commitment<int64_t> N{};
  Commitment<DType> dtype{};
  float eps = 1e-05F;
};

struct RmsNormConfig {
  Commitment<int64_t> M{};
  Commitment<int64_t> N{};
  Commitment<DType> dtype{};
  float eps = 1e-06F;
  float weight_offset = 0.0F;
};

enum class GeluApproximation : uint8_t { kNone, kTanh };

enum class NormActivation : uint8_t { kNone, kSilu, kRelu };

}  // namespace lanefuse
