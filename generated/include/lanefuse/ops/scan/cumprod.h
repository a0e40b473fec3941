// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/scan/options.h>

namespace lanefuse {

/// out[i] = x[0] · … · x[i], along dim. Floats are multiplied in f32 with the exponent apart, so a result is
/// right whenever it is in range. Zero times infinity is NaN. Integers are multiplied in out's dtype, and
/// wrap around in that. From Python it is int64 by default. The accuracy bound grows by length · 2⁻²³ ·
/// scale.
struct CumprodArgs {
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

void cumprod(CpuStream stream, const CumprodArgs& args);
void cumprod(CudaStream stream, const CumprodArgs& args);
size_t scratch_bytes(const CumprodArgs& args);

class CumprodFwdOp : public detail::OpObject<CumprodArgs, ScanConfig> {
 public:
  explicit CumprodFwdOp(const Config& config = {})
      : OpObject(config, {{config.M, config.N}}) {}

  [[nodiscard]] size_t scratch_bytes(const ConstAnyView& x, const ConstAnyView& segment_ids = {}) const {
    return lanefuse::scratch_bytes(CumprodArgs{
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
struct detail::Signature<CumprodArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16, int32_t, int64_t>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.segment_ids, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.dim, args.exclusive, args.reverse);
  }
  static void call(auto stream, const CumprodArgs& args) { cumprod(stream, args); }
};

}  // namespace lanefuse
