// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/logits/cross_entropy.h>
#include <lanefuse/ops/logits/cross_entropy_backward.h>
#include <lanefuse/ops/logits/options.h>

namespace lanefuse {

/// The gradient of cross_entropy for a run of the classes, given each row's logsumexp over all of them. A row
/// whose label is ignore_index gets zeros. Any other label out of range throws on the CPU, and gives NaN on
/// the GPU.
struct CrossEntropyChunkBackwardArgs {
  /// [..., N], in f32; those of N classes, from first_class on
  ConstAnyView logits{};
  /// [..., N], in f32 or bf16
  AnyView dlogits{};
  /// [...], in f32
  ConstAnyView logsumexps{};
  /// [...], in i64
  ConstAnyView labels{};
  /// [...], in f32; the gradient of each row's loss; for a mean, the result's over the rows that count
  ConstAnyView dlosses{};
  /// 0 or more
  int first_class{};
  /// 1 or more; how many there are in all
  int classes{};
  int ignore_index = -100;
  /// from 0 to 1
  float label_smoothing = 0.0F;
};

void cross_entropy_chunk_backward(CpuStream stream, const CrossEntropyChunkBackwardArgs& args);
void cross_entropy_chunk_backward(CudaStream stream, const CrossEntropyChunkBackwardArgs& args);

template <>
struct detail::Signature<CrossEntropyChunkBackwardArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(args.logits, args.logsumexps, args.labels, args.dlosses, args.dlogits);
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.first_class, args.classes, args.ignore_index, args.label_smoothing);
  }
  static void call(auto stream, const CrossEntropyChunkBackwardArgs& args) { cross_entropy_chunk_backward(stream, args); }
};

}  // namespace lanefuse
