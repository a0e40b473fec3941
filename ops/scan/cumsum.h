#pragma once

#include <lanefuse/ops/scan/scan_object.h>

namespace lanefuse {

/// Running sums along one dimension. Floats are summed in f32 and rounded only when stored. Integers are
/// summed in out's dtype, and wrap around in that.
struct CumsumArgs {
  ConstAnyView x{};  ///< f32, f16, bf16, i32 or i64
  AnyView out{};     ///< as x, or i64 for an x of i32; it may be exactly x
  int dim = -1;
  bool exclusive = false;      ///< leaves each element out of its own sum
  bool reverse = false;        ///< starts from the end
  ConstAnyView segment_ids{};  ///< optional i32 or i64, one for each position along dim; a change starts anew
  Scratch scratch{};           ///< scratch_bytes(args)
};

void cumsum(CpuStream stream, const CumsumArgs& args);
void cumsum(CudaStream stream, const CumsumArgs& args);

inline size_t scratch_bytes(const CumsumArgs& args) {
  return detail::ScanShape("cumsum", args.x, args.dim).scratch_bytes(false, args.segment_ids.is_given());
}

class CumsumFwdOp : public detail::ScanObject<false> {
 public:
  using ScanObject::ScanObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const AnyView& out, const Scratch& scratch = {},
               const ConstAnyView& segment_ids = {}) const {
    call("CumsumFwdOp", stream,
         CumsumArgs{x, out, config().dim, config().exclusive, config().reverse, segment_ids, scratch});
  }
};

}  // namespace lanefuse
