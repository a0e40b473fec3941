#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <lanefuse/core/testing/trial.h>

namespace bench {

namespace lf = lanefuse;
using lf::detail::BuiltStream;

/// One call with its own buffers.
struct Call {
  std::function<void()> run;
  /// Waits, and copies the main output to the host.
  std::function<std::vector<double>()> output;
};

/// An op's inputs on the host, ready to be placed on any backend.
struct Problem {
  std::function<Call(BuiltStream)> make_call;
  /// An output's error against float64, as a multiple of the accuracy contract's bound.
  std::function<double(const std::vector<double>&)> error;
  /// Other ways to make the call, which must give the same output.
  std::vector<std::function<Call(BuiltStream)>> twins{};
};

struct Case {
  std::string name;  ///< family/op/shape/dtype
  int64_t bytes;     ///< The fewest that the op must move.
  std::function<Problem()> make_problem;
};

// Each takes f32 or bf16. The routing cases choose 8 of 256 experts, as DeepSeek-V3 does.
Case fused_add_rms_norm_case(int64_t rows, int64_t width, lf::DType dtype);
Case cumsum_case(int64_t rows, int64_t width, lf::DType dtype);
Case fused_topk_case(int64_t tokens);
Case permute_case(int64_t tokens, int64_t width, lf::DType dtype);
Case unpermute_case(int64_t tokens, int64_t width, lf::DType dtype);
/// top-k, permute and unpermute in a row.
Case routing_case(int64_t tokens, int64_t width, lf::DType dtype);

/// Users' chains and crop_resize_normalize: with thread fusion, without, and as separate passes.
std::vector<Case> pipeline_cases();

}  // namespace bench
