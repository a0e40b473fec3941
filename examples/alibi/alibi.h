#pragma once

#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/attention.h>

namespace alibi {

namespace lf = lanefuse;

struct Args {
  lf::Attention<lf::bf16> attention;
  lf::View<const float> slopes;  ///< [heads]
  lf::Scratch scratch;           ///< lf::attention_scratch_bytes(attention) bytes
};

/// Attention in which a score falls with the key's distance, by a slope for each head.
void attend(lf::CpuStream stream, const Args& args);
void attend(lf::CudaStream stream, const Args& args);

}  // namespace alibi
