#pragma once

#include <lanefuse/backends/cuda/partition/partition.h>
#include <lanefuse/backends/cuda/row/rows.h>
#include <lanefuse/backends/cuda/scan/column_scan.h>
#include <lanefuse/backends/cuda/scan/scan.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error "lanefuse: the CUDA backend needs sm_80 or newer; set CMAKE_CUDA_ARCHITECTURES"
#endif

namespace lanefuse::detail {

template <>
struct Backend<CudaStream> {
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

  template <class Partition>
  static void partition(CudaStream stream, const Scratch& scratch, const Partition& partition) {
    cuda::run_partition(stream, scratch, partition);
  }
};

}  // namespace lanefuse::detail
