#pragma once

#include <lanefuse/backends/cuda/partition/partition.h>
#include <lanefuse/backends/cuda/row/rows.h>
#include <lanefuse/backends/cuda/scan/column_scan.h>
#include <lanefuse/backends/cuda/scan/scan.h>
#include <lanefuse/backends/cuda/transform/transpose.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error "lanefuse: the CUDA backend needs sm_80 or newer; set CMAKE_CUDA_ARCHITECTURES"
#endif

namespace lanefuse::detail {

template <>
struct Backend<CudaStream> {
  /// More rounds down columns would leave a few threads waiting for one load after another.
  static constexpr bool kFinishesColumnsAsRows = true;

  template <TF kFusion, class Program, class... Operands>
  static void rows(CudaStream stream, const Work& work, const Program& program, const Operands&... operands) {
    cuda::run_rows<kFusion>(stream, work.extent, program, operands...);
  }

  template <TF kFusion, class Op, class... Steps>
  static void scan(CudaStream stream, const Work& work, const Scratch& scratch, const Scan<Op>& scan,
                   const Steps&... steps) {
    cuda::run_scan<kFusion>(stream, work.extent, scratch, scan, steps...);
  }

  template <TF kFusion, class Op, class... Steps>
  static void column_scan(CudaStream stream, const Work& work, const Scratch& scratch, const Scan<Op>& scan,
                          const Steps&... steps) {
    cuda::run_column_scan<kFusion>(stream, work.extent, scratch, scan, steps...);
  }

  template <TF kFusion, class Read, class Write>
  static void transpose(CudaStream stream, const Work& work, const Read& read, const Write& write) {
    cuda::run_transpose<kFusion>(stream, work.extent, read, write);
  }

  template <class Partition>
  static void partition(CudaStream stream, const Scratch& scratch, const Partition& partition) {
    cuda::run_partition(stream, scratch, partition);
  }
};

}  // namespace lanefuse::detail
