#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/stream.h>
#include <lanefuse/core/data/view.h>

namespace lf = lanefuse;

/// x [m, k] times the transpose of weights in NVFP4: codes [n, k / 2] of E2M1, a scale [n, k / 16] for each
/// 16, and one factor for all.
void nvfp4_linear(lf::CpuStream stream, lf::View<const lf::bf16> x, lf::View<const uint8_t> codes,
                  lf::View<const lf::e4m3> scales, float factor, lf::View<lf::bf16> out);
void nvfp4_linear(lf::CudaStream stream, lf::View<const lf::bf16> x, lf::View<const uint8_t> codes,
                  lf::View<const lf::e4m3> scales, float factor, lf::View<lf::bf16> out);
