// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/scan/cumsum.h>
#include <lanefuse/ops/scan/options.h>

namespace lanefuse {

/// The gradient of cumprod along the last dimension. It divides by nothing, so zeros are right. The exponent
/// is carried apart, as in cumprod. The gradient of cumsum is cumsum, in the other direction.
struct CumprodBackwardArgs {
  /// [..., N], in f32
  ConstAnyView x{};
  /// [..., N], in x's dtype; the gradient of the forward's result
  ConstAnyView dy{};
  /// [..., N], in x's dtype
  AnyView dx{};
  /// leaves each element out of its own result
  bool exclusive = false;
  /// starts from the end
  bool reverse = false;
  /// optional [N], in i32 or i64; wherever they change, the scan starts anew
  ConstAnyView segment_ids{};
  /// scratch_bytes(args) bytes
  Scratch scratch{};
};

void cumprod_backward(CpuStream stream, const CumprodBackwardArgs& args);
void cumprod_backward(CudaStream stream, const CumprodBackwardArgs& args);
size_t scratch_bytes(const CumprodBackwardArgs& args);

template <>
struct detail::Signature<CumprodBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.dy, args.segment_ids, args.dx);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.exclusive, args.reverse);
  }
  static void call(auto stream, const CumprodBackwardArgs& args) { cumprod_backward(stream, args); }
};

}  // namespace lanefuse
