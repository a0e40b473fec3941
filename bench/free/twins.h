#pragma once

#include <lanefuse/core/data/dtype.h>
#include <lanefuse/core/data/stream.h>

// Hand-written twins of four ops, which show what equal bits cost. They add in whatever order is quickest,
// and use the hardware's approximate functions. Their rows are dense bf16, with results of one width.

namespace bench {

inline constexpr int kTwinWidth = 4096;

enum class Twin : uint8_t { kRmsNorm, kSoftmax, kSiluAndMul, kCumsum };

struct TwinRows {
  const lanefuse::bf16* x;
  const lanefuse::bf16* weight;
  lanefuse::bf16* out;
  int64_t count;
};

void run_twin(lanefuse::CpuStream stream, Twin twin, const TwinRows& rows);
void run_twin(lanefuse::CudaStream stream, Twin twin, const TwinRows& rows);

}  // namespace bench
