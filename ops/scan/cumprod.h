#pragma once

#include <lanefuse/ops/scan/scan_object.h>

namespace lanefuse {

/// Running products along one dimension. Floats are multiplied in f32 with the exponent apart, so only a
/// result can overflow or underflow. Integers are multiplied in out's dtype, and wrap around in that.
struct CumprodArgs {
  ConstAnyView x{};  ///< f32, f16, bf16, i32 or i64
  AnyView out{};     ///< as x, or i64 for an x of i32; it may be exactly x
  int dim = -1;
  bool exclusive = false;      ///< leaves each element out of its own product
  bool reverse = false;        ///< starts from the end
  ConstAnyView segment_ids{};  ///< optional i32 or i64, one for each position along dim; a change starts anew
  Scratch scratch{};           ///< scratch_bytes(args)
};

void cumprod(CpuStream stream, const CumprodArgs& args);
void cumprod(CudaStream stream, const CumprodArgs& args);

inline size_t scratch_bytes(const CumprodArgs& args) {
  return detail::ScanShape("cumprod", args.x, args.dim).scratch_bytes(true, args.segment_ids.is_given());
}

class CumprodFwdOp : public detail::ScanObject<true> {
 public:
  using ScanObject::ScanObject;

  void forward(AnyStream auto stream, const ConstAnyView& x, const AnyView& out, const Scratch& scratch = {},
               const ConstAnyView& segment_ids = {}) const {
    call("CumprodFwdOp", stream,
         CumprodArgs{x, out, config().dim, config().exclusive, config().reverse, segment_ids, scratch});
  }
};

}  // namespace lanefuse
