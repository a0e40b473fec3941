#pragma once

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse {

/// Running sums along one dimension. Floats are summed in f32 and rounded only when stored; integers wrap.
struct CumsumArgs {
  ConstAnyView x{};  ///< f32, f16, bf16, i32 or i64
  AnyView out{};     ///< as x, and may be exactly x
  int dim = -1;
  bool exclusive = false;  ///< leaves each element out of its own sum
  bool reverse = false;    ///< sums from the end
  Scratch scratch{};       ///< scratch_bytes(args), which is 0 for up to 8192 elements along dim
};

void cumsum(CpuStream stream, const CumsumArgs& args);
void cumsum(CudaStream stream, const CumsumArgs& args);

inline size_t scratch_bytes(const CumsumArgs& args) {
  const detail::Layout& layout = args.x.layout();
  const Extent extent = layout.transposed(layout.checked_dim("cumsum", args.dim), -1).extent();
  return args.x.dtype() == DType::i64 ? scan_scratch_bytes<int64_t>(extent)
                                      : scan_scratch_bytes<float>(extent);
}

}  // namespace lanefuse
