#pragma once

#include "../fixtures/drawn_case.h"

// The cases that time something other than one shipped op.

namespace bench {

using namespace fixtures;

/// top-k, permute and unpermute in a row, given the workloads of the first two.
Case routing_case(const Workload& topk, const Workload& permute);

/// Users' chains and crop_resize_normalize: with thread fusion, without, and as separate passes.
std::vector<Case> pipeline_cases();

/// The row op of examples/custom_op, on the shipped softmax's workloads.
std::vector<Case> user_cases();

/// The kernels of examples/model_kernels and examples/mamba.
std::vector<Case> example_cases();

/// Four ops, each beside a twin that gives up equal bits.
std::vector<Case> equal_bits_cases();

}  // namespace bench
