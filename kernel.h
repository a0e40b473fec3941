#pragma once

// The header for kernel files, which lanefuse_add_kernels() compiles once for each backend.

#include <lanefuse/core/execution_model/gemm/quantized_read.h>
#include <lanefuse/core/execution_model/operations/choice.h>
#include <lanefuse/core/execution_model/partition/execute_partition.h>
#include <lanefuse/core/execution_model/reduce/column_total.h>
#include <lanefuse/core/execution_model/scan/execute_scan.h>
#include <lanefuse/core/execution_model/transform/execute_operations.h>
#include <lanefuse/core/execution_model/transform/execute_per_plane.h>
#include <lanefuse/core/execution_model/transform/execute_transpose.h>
#include <lanefuse/core/math/logarithms.h>
#include <lanefuse/core/math/random.h>
#include <lanefuse/core/math/trigonometry.h>
#include <lanefuse/ops/elementwise/activations.h>
#include <lanefuse/ops/elementwise/arithmetic.h>
#include <lanefuse/ops/elementwise/channels.h>
#include <lanefuse/ops/elementwise/saturate.h>
#include <lanefuse/ops/image/border.h>
#include <lanefuse/ops/image/crop.h>
#include <lanefuse/ops/image/resize.h>
#include <lanefuse/ops/image/warp.h>
#include <lanefuse/ops/memory/batch.h>
#include <lanefuse/ops/memory/circular.h>
#include <lanefuse/ops/memory/circular_tensor.h>
#include <lanefuse/ops/memory/fp8.h>
#include <lanefuse/ops/memory/per_thread.h>
#include <lanefuse/ops/memory/repeat.h>
#include <lanefuse/ops/memory/tensor.h>
#include <lanefuse/ops/memory/unpack.h>

#ifndef LANEFUSE_DETAIL_KERNEL_FILE
#error "lanefuse: list this file in lanefuse_add_kernels(), which sets the flags that equal bits depend on"
#endif
#ifdef __FAST_MATH__
#error "lanefuse: kernels can't be built with -ffast-math, which would give other bits on each backend"
#endif

#ifdef __CUDACC__
#include <lanefuse/backends/cuda/backend.h>
#else
#include <lanefuse/backends/cpu/backend.h>
#endif

namespace lanefuse {

/// The stream of the backend that this file is being compiled for. Functions that a kernel file exports take
/// it, so that its compilations don't collide.
#ifdef __CUDACC__
using Stream = CudaStream;
#else
using Stream = CpuStream;
#endif

}  // namespace lanefuse
