#pragma once

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/attention.h>

#include "../kernel_support.h"

/// Attention as a user would write it.
template <class Stream>
struct AttentionKernels {
  /// A query sees the keys of its own document, but for the odd ones in odd heads. Its scores are halved,
  /// and then every fourth key's rises by 1.
  static void in_documents(Stream stream, lf::TF fusion, const lf::Scratch& scratch,
                           const lf::Attention<float>& call, const In<int32_t>& documents);
};
