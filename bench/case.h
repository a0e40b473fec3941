#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <lanefuse/core/testing/trial.h>

#include "../tests/norm_ops.h"
#include "workloads.h"

namespace bench {

namespace lf = lanefuse;
using lf::detail::BuiltStream;

/// One call with its own buffers.
struct Call {
  std::function<void()> run;
  /// Waits, and copies the main output to the host.
  std::function<std::vector<double>()> output;
};

/// Memory that repeats a pattern. It doubles in place, so that the host never holds it all.
template <class T>
lf::Buffer<T> tiled_buffer(auto stream, const lf::Dims& shape, const std::vector<T>& pattern) {
  lf::Buffer<T> buffer(stream, shape);
  for (size_t done = 0; done < buffer.size();) {
    const size_t count = std::min(done == 0 ? pattern.size() : done, buffer.size() - done);
    lf::detail::copy_bytes(stream, buffer.data() + done, done == 0 ? pattern.data() : buffer.data(),
                           count * sizeof(T));
    done += count;
  }
  stream.synchronize();
  return buffer;
}

/// An op's inputs on the host, ready to be placed on any backend.
struct Problem {
  std::function<Call(BuiltStream)> make_call;
  /// An output's error against float64, as a multiple of the accuracy contract's bound.
  std::function<double(const std::vector<double>&)> error;
  /// Other ways to make the call, which must give the same output.
  std::vector<std::function<Call(BuiltStream)>> twins{};
  /// Set where a GEMM lets backends differ: how far two outputs are apart, as a multiple of the bound.
  std::function<double(const std::vector<double>&, const std::vector<double>&)> distance{};
};

struct Case {
  std::string name;
  int64_t bytes;  ///< The fewest that the op must move.
  std::function<Problem()> make_problem;
  int64_t flops = 0;
  bool gpu_only = false;
};

// Each takes a workload in f32 or bf16.
Case norm_case(const Workload& workload, const NormTraits& traits,
               const std::function<std::function<void()>(BuiltStream, const NormViews&)>& bind);
Case fused_topk_case(const Workload& workload);
Case permute_case(const Workload& workload);
Case unpermute_case(const Workload& workload);
Case grouped_gemm_case(const Workload& workload);
/// fused_experts or fused_moe.
Case experts_case(const Workload& workload);
/// A residual add and RMSNorm, and then the workload's fused_moe.
Case moe_layer_case(const Workload& workload);
/// top-k, permute and unpermute in a row, given the workloads of the first two.
Case routing_case(const Workload& topk, const Workload& permute);

/// A template, so that a program links only the norms that it names.
template <const auto& kOp>
Case norm_case(const Workload& workload) {
  return norm_case(workload, kOp.traits, [](BuiltStream on, const NormViews& views) {
    return [on, args = kOp.args(views)] { std::visit([&](auto stream) { call_op(stream, args); }, on); };
  });
}

/// The case for a workload of any norm, scan or MoE op.
Case case_for(const Workload& workload);

/// Users' chains and crop_resize_normalize: with thread fusion, without, and as separate passes.
std::vector<Case> pipeline_cases();

/// The row op of examples/custom_op, on the shipped softmax's workloads.
std::vector<Case> user_cases();

/// Four ops, each beside a twin that gives up equal bits.
std::vector<Case> equal_bits_cases();

}  // namespace bench
