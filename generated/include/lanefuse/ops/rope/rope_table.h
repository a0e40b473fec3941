// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/rope/options.h>

namespace lanefuse {

/// Row p holds scale · cos(p · f) for each frequency f, and then scale · sin(p · f). Frequency i is base^(−2i
/// / rotary_dim). The angles are not rounded to f32, so late positions are as right as early ones.
struct RopeTableArgs {
  /// optional [rotary_dim / 2], in f32; in place of the base's, as for Llama 3 and YaRN
  ConstAnyView frequencies{};
  /// [length, 2 · rotary_dim / 2], in f32
  AnyView table{};
  float base = 10000.0F;
  float scale = 1.0F;
};

void rope_table(CpuStream stream, const RopeTableArgs& args);
void rope_table(CudaStream stream, const RopeTableArgs& args);

template <>
struct detail::Signature<RopeTableArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.frequencies, args.table);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.base, args.scale);
  }
  static void call(auto stream, const RopeTableArgs& args) { rope_table(stream, args); }
};

}  // namespace lanefuse
