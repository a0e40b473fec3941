#include <lanefuse/backends/cpu/gemm/amx.h>

// For a build without oneDNN.

namespace lanefuse::detail::cpu {

bool AmxProducts::suits(const Factors<bf16>& /*factors*/, int64_t /*mean_rows*/) { return false; }

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
void AmxProducts::multiply(const Factors<bf16>& /*factors*/, const GemmTile& /*tile*/, int /*columns*/,
                           int /*halves*/) {
  throw std::logic_error("lanefuse: this build has no oneDNN");
}

}  // namespace lanefuse::detail::cpu
