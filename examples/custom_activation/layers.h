#pragma once

#include <lanefuse/ops/moe/fused_moe.h>

namespace lf = lanefuse;

/// A MoE layer whose experts compute relu(gate)^2 * up.
void squared_relu_moe(lf::CpuStream stream, const lf::FusedMoeArgs& args);
void squared_relu_moe(lf::CudaStream stream, const lf::FusedMoeArgs& args);

/// One whose experts use SwiGLU with both values held within a limit.
void clamped_swiglu_moe(lf::CpuStream stream, const lf::FusedMoeArgs& args, float limit);
void clamped_swiglu_moe(lf::CudaStream stream, const lf::FusedMoeArgs& args, float limit);
