// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/rope/options.h>

namespace lanefuse {

/// Turns the first rotary_dim columns of each head by its position's angles, after an RMS norm if there is a
/// weight. A position outside the table throws on the CPU, and makes its token NaN on the GPU.
struct RopeArgs {
  /// [..., heads, D], in f32, f16 or bf16; D is at most 4096
  ConstAnyView x{};
  /// [...], in i64 or i32
  ConstAnyView positions{};
  /// [length, 2 · rotary_dim / 2], in f32; from rope_table
  ConstAnyView table{};
  /// [..., heads, D], in x's dtype; it may be exactly x
  AnyView out{};
  /// pairs neighbours, and not the two halves
  bool interleaved = false;
  /// optional [D], in x's dtype or f32
  ConstAnyView norm_weight{};
  /// 0 or more
  float eps = 1e-06F;
};

void rope(CpuStream stream, const RopeArgs& args);
void rope(CudaStream stream, const RopeArgs& args);

template <>
struct detail::Signature<RopeArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.x, args.positions, args.table, args.norm_weight, args.out);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.interleaved, args.eps);
  }
  static void call(auto stream, const RopeArgs& args) { rope(stream, args); }
};

}  // namespace lanefuse
