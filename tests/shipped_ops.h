#pragma once

#include <lanefuse/ops/image/crop_resize_normalize.h>
#include <lanefuse/ops/moe/fused_topk.h>
#include <lanefuse/ops/moe/moe_permute_nopad.h>
#include <lanefuse/ops/moe/moe_unpermute.h>
#include <lanefuse/ops/norm/fused_add_rms_norm.h>
#include <lanefuse/ops/scan/cumsum.h>

#include "support.h"

/// A shipped op with TF::DISABLED. tests/CMakeLists.txt instantiates it for each.
template <class Stream, class Args>
void run_unfused(Stream stream, const Args& args);

void run_prebuilt(auto stream, const lf::FusedAddRmsNormArgs& args) { lf::fused_add_rms_norm(stream, args); }
void run_prebuilt(auto stream, const lf::CumsumArgs& args) { lf::cumsum(stream, args); }
void run_prebuilt(auto stream, const lf::CropResizeNormalizeArgs& args) {
  lf::crop_resize_normalize(stream, args);
}
void run_prebuilt(auto stream, const lf::FusedTopKArgs& args) { lf::fused_topk(stream, args); }
void run_prebuilt(auto stream, const lf::MoePermuteNopadArgs& args) { lf::moe_permute_nopad(stream, args); }
void run_prebuilt(auto stream, const lf::MoeUnpermuteArgs& args) { lf::moe_unpermute(stream, args); }

/// Runs the op that `args` are for, with the scratch that it asks for, both prebuilt and unfused.
template <class Args>
void run_op(Trial& trial, Args args) {
  if constexpr (requires { args.scratch; }) args.scratch = trial.scratch(scratch_bytes(args));
  trial.run([&](auto stream, TF fusion) {
    fusion == TF::ENABLED ? run_prebuilt(stream, args) : run_unfused(stream, args);
  });
}

/// Expects good arguments to be refused once `spoil` has changed them.
template <class Args, class Spoil>
void expect_op_refusal(Trial& trial, Args args, const Spoil& spoil, const std::string& text) {
  spoil(args);
  trial.run([&](auto stream) { expect_refusal([&] { run_prebuilt(stream, args); }, text); });
}
