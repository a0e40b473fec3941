// Written by ./dev generate from ops/manifest. Do not edit.
#pragma once

#include <lanefuse/core/execution_model/call/op_object.h>
#include <lanefuse/ops/norm/rms_norm.h>
#include <lanefuse/ops/rope/options.h>
#include <lanefuse/ops/rope/rope.h>

namespace lanefuse {

/// rope on the q and k of each packed row, with k and v written to the row's slot in paged caches. A slot is
/// page · page size + place. A slot of −1 caches nothing, and no other may be given twice. A slot or position
/// out of range throws on the CPU. On the GPU it makes q NaN, and k too where it has a slot.
struct RopeAndCacheArgs {
  /// [..., (heads + 2 · kv heads) · D], in f32, f16 or bf16
  ConstAnyView qkv{};
  /// [...], in i64 or i32
  ConstAnyView positions{};
  /// [length, 2 · rotary_dim / 2], in f32; from rope_table
  ConstAnyView table{};
  /// [...], in i64 or i32
  ConstAnyView slots{};
  /// [pages, page size, kv heads, D], in qkv's dtype
  AnyView k_cache{};
  /// [pages, page size, kv heads, D], in qkv's dtype
  AnyView v_cache{};
  /// [..., heads, D], in qkv's dtype
  AnyView q{};
  /// pairs neighbours, and not the two halves
  bool interleaved = false;
  /// optional [D], in qkv's dtype or f32
  ConstAnyView q_norm_weight{};
  /// optional [D], in qkv's dtype or f32; with both, they have one dtype
  ConstAnyView k_norm_weight{};
  /// 0 or more
  float eps = 1e-06F;
  /// rounds each normalised head to qkv's dtype, as rms_norm and then rope would
  bool round_norm = false;
};

void rope_and_cache(CpuStream stream, const RopeAndCacheArgs& args);
void rope_and_cache(CudaStream stream, const RopeAndCacheArgs& args);

template <>
struct detail::Signature<RopeAndCacheArgs> {
  static const Spec kSpec;
  using Types = DTypeSet<float, fp16, bf16>;
  static auto views([[maybe_unused]] auto& args) {
    return std::tie(
        args.qkv, args.positions, args.table, args.slots, args.q_norm_weight, args.k_norm_weight,
        args.k_cache, args.v_cache, args.q
    );
  }
  static auto options([[maybe_unused]] auto& args) {
    return std::tie(args.interleaved, args.eps, args.round_norm);
  }
  static void call(auto stream, const RopeAndCacheArgs& args) { rope_and_cache(stream, args); }
};

}  // namespace lanefuse
