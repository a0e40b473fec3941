#pragma once

#include <lanefuse/core/execution_model/gemm/grouped_gemm.h>

// A tile's sums with AMX, which Highway lacks. oneDNN stays behind this class, so that kernel files need
// neither its headers nor a flag.

namespace lanefuse::detail::cpu {

class AmxProducts {
 public:
  static constexpr int kMostSums = 512;

  /// Whether the build has oneDNN, the CPU has AMX, and that is faster for groups of this mean size.
  static bool suits(const Factors<bf16>& factors, int64_t mean_rows);

  static RowBlocking blocking(int depth) {
    return {std::min(kMostRows, kMostElements / static_cast<uint32_t>(depth) / kGranule * kGranule),
            kGranule};
  }

  /// Sets sums(half, y)[x] for a tile of this many columns.
  void multiply(const Factors<bf16>& factors, const GemmTile& tile, int columns, int halves);

  [[nodiscard]] const float* sums(int half, int y) const { return sums_ + (half * rows_ + y) * columns_; }

 private:
  static constexpr uint32_t kGranule = 16;
  static constexpr uint32_t kMostRows = 256;
  static constexpr uint32_t kMostElements = 1 << 20;  // In a tile's gathered rows.

  const float* sums_ = nullptr;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  [[maybe_unused]] int32_t gathered_from_ = -1;  // Without oneDNN, nothing is gathered.
};

}  // namespace lanefuse::detail::cpu
