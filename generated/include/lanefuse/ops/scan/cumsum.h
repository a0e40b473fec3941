// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/scan/options.h>

namespace lanefuse {

/// out[i] = x[0] + … + x[i], along dim. Floats are summed in f32, and only stored values are rounded.
/// Integers are summed in out's dtype, and wrap around in that. From Python it is int64 by default. Sums that
/// cancel can miss the accuracy bound.
struct CumsumArgs {
  /// [..., N], in f32, f16, bf16, i32 or i64
  ConstAnyView x{};
  /// [..., N], in x's dtype or i64 for i32; it may be exactly x
  AnyView out{};
  /// the dimension that the shapes show last
  int dim = -1;
  /// leaves each element out of its own result
  bool exclusive = false;
  /// starts from the end
  bool reverse = false;
  /// optional [N], in i32 or i64; wherever they change, the scan starts anew
  ConstAnyView segment_ids{};
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void cumsum(CpuStream stream, const CumsumArgs& args);
void cumsum(CudaStream stream, const CumsumArgs& args);
size_t scratch_bytes(const CumsumArgs& args);

class CumsumFwdOp : public detail::OpObject<CumsumArgs, ScanConfig> {
 public:
  explicit CumsumFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& x, const ConstAnyView& segment_ids = {}) const {
    return lanefuse::scratch_bytes(CumsumArgs{
        .x = x, .dim = config().dim, .exclusive = config().exclusive, .reverse = config().reverse,
        .segment_ids = segment_ids
    });
  }

  void forward(
      AnyStream auto stream, const ConstAnyView& x, const AnyView& out, const Scratch& scratch = {},
      const ConstAnyView& segment_ids = {}
  ) const {
    call(stream, {x, out, config().dim, config().exclusive, config().reverse, segment_ids, scratch});
  }
};

template <>
struct detail::Signature<CumsumArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16, int32_t, int64_t>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.segment_ids, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.dim, args.exclusive, args.reverse);
  }
  static void call(auto stream, const CumsumArgs& args) { cumsum(stream, args); }
};

}  // namespace lanefuse
