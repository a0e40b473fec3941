#pragma once

// kernel.h, the GEMM and attention. Apart, because CuTe adds ten seconds to each file that nvcc compiles.

#include <lanefuse/core/execution_model/attention/execute_attention.h>
#include <lanefuse/core/execution_model/gemm/execute_gemm.h>
#include <lanefuse/kernel.h>
#include <lanefuse/ops/moe/custom_activation.h>

#ifdef __CUDACC__
#include <lanefuse/backends/cuda/attention/backend.h>
#include <lanefuse/backends/cuda/gemm/backend.h>
#else
#include <lanefuse/backends/cpu/attention/backend.h>
#include <lanefuse/backends/cpu/gemm/backend.h>
#endif
