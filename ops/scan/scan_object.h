#pragma once

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/op_object.h>
#include <lanefuse/ops/scan/scan_shape.h>

namespace lanefuse {

/// What a scan's op object is made with. N is the length along dim, and M the number of scans.
struct ScanConfig {
  Commitment<int64_t> M{};
  Commitment<int64_t> N{};
  Commitment<DType> dtype{};
  int dim = -1;
  bool exclusive = false;
  bool reverse = false;
};

namespace detail {

template <bool kIsProduct>
class ScanObject : public OpObject<ScanConfig> {
 public:
  using OpObject::OpObject;

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& x, const ConstAnyView& segment_ids = {}) const {
    return ScanShape("scratch_bytes", x, config().dim).scratch_bytes(kIsProduct, segment_ids.is_given());
  }

 protected:
  void call(const char* op, AnyStream auto stream, const auto& args) const {
    if (args.x.is_given()) {
      const ScanShape shape(op, args.x, config().dim);
      const Inferred x{op, "x", args.x};
      x.expect("M", config().M, shape.outer * shape.inner);
      x.expect("N", config().N, shape.length);
      x.expect("dtype", config().dtype, args.x.dtype());
    }
    OpObject::call(stream, args);
  }
};

}  // namespace detail
}  // namespace lanefuse
