#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/view.h>

namespace lf = lanefuse;

/// y = cap * tanh(x / cap)
void soft_cap(lf::CpuStream stream, const lf::View<const lf::bf16>& x, float cap, const lf::View<float>& y);
void soft_cap(lf::CudaStream stream, const lf::View<const lf::bf16>& x, float cap, const lf::View<float>& y);
