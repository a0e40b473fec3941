#pragma once

#include <lanefuse/ops/all.h>

#include "../fixtures/call_op.h"
#include "../fixtures/reference/moe.h"
#include "support.h"

/// A shipped op with TF::DISABLED. tests/CMakeLists.txt instantiates it for each, on one backend.
template <class Stream, class Args>
void run_unfused(Stream stream, const Args& args);

template <class A, class B>
struct Overloaded : A, B {
  using A::operator();
  using B::operator();
};
template <class A, class B>
Overloaded(A, B) -> Overloaded<A, B>;

/// Runs the op that `args` are for, with the scratch that it asks for, both prebuilt and unfused.
template <class Args>
void run_op(Trial& trial, Args args) {
  if constexpr (requires { args.scratch; }) args.scratch = trial.scratch(scratch_bytes(args));
  const auto either = [&]<class Stream>(Stream stream, TF fusion)
    requires(std::same_as<Stream, lf::CpuStream> || !LANEFUSE_HAS_CPU)
  { fusion == TF::ENABLED ? call_op(stream, args) : run_unfused(stream, args); };
  trial.run(Overloaded{either, [&](auto stream) { call_op(stream, args); }});
}

/// Runs an op with a GEMM, of which there is no unfused twin.
template <class Args>
void run_gemm_op(Trial& trial, Args args) {
  if constexpr (requires { args.scratch; }) args.scratch = trial.scratch(scratch_bytes(args));
  trial.run([&](auto stream) { call_op(stream, args); });
}

/// Expects good arguments to be refused once `spoil` has changed them.
template <class Args, class Spoil>
void expect_op_refusal(Trial& trial, Args args, const Spoil& spoil, const std::string& text) {
  spoil(args);
  trial.run([&](auto stream) { expect_refusal([&] { call_op(stream, args); }, text); });
}
