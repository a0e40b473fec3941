#pragma once

#include <lanefuse/backends/cpu/partition/partition.h>
#include <lanefuse/backends/cpu/row/rows.h>
#include <lanefuse/backends/cpu/scan/column_scan.h>
#include <lanefuse/backends/cpu/scan/scan.h>
#include <lanefuse/backends/cpu/transform/transpose.h>

namespace lanefuse::detail {

template <>
struct Backend<CpuStream> {
  static constexpr bool kFinishesColumnsAsRows = false;

  template <TF kFusion, class Program, class... Operands>
  static void rows(CpuStream stream, const Work& work, const Program& program, const Operands&... operands) {
    cpu::run_rows<kFusion>(stream, work, program, operands...);
  }

  template <TF kFusion, class Op, class... Steps>
  static void scan(CpuStream stream, const Work& work, const Scratch& /*scratch*/, const Scan<Op>& scan,
                   const Steps&... steps) {
    cpu::run_scan<kFusion>(stream, work, scan, steps...);
  }

  template <TF kFusion, class Op, class... Steps>
  static void column_scan(CpuStream stream, const Work& work, const Scratch& scratch, const Scan<Op>& scan,
                          const Steps&... steps) {
    cpu::run_column_scan<kFusion>(stream, work, scratch, scan, steps...);
  }

  template <TF kFusion, class Read, class Write>
  static void transpose(CpuStream stream, const Work& work, const Read& read, const Write& write) {
    cpu::run_transpose<kFusion>(stream, work, read, write);
  }

  template <class Partition>
  static void partition(CpuStream /*stream*/, const Scratch& /*scratch*/, const Partition& partition) {
    cpu::run_partition(partition);
  }
};

}  // namespace lanefuse::detail
