#include <lanefuse/backends/cpu/gemm/amx_unit.h>
#include <lanefuse/gemm_kernel.h>

#include "../../fixtures/reference/linear.h"
#include "../support.h"

// Few machines have AMX, so the kernel for it also runs on a model of its instructions.

namespace {

namespace cpu = lf::detail::cpu;

class ModelTiles {
 public:
  template <int kTile>
  void zero() {
    tiles_[kTile] = {};
  }
  template <int kTile>
  void load(const void* from, int64_t pitch) {
    for (int y = 0; y < kRows; ++y)
      std::memcpy(&tiles_[kTile][y], static_cast<const char*>(from) + y * pitch, sizeof(Row));
  }
  template <int kTile>
  void stream(const void* from, int64_t pitch) {
    load<kTile>(from, pitch);
  }
  template <int kTile>
  void store(void* to, int64_t pitch) {
    for (int y = 0; y < kRows; ++y)
      std::memcpy(static_cast<char*>(to) + y * pitch, &tiles_[kTile][y], sizeof(Row));
  }
  template <int kSums, int kTokens, int kWeights>
  void multiply() {
    using Pair = std::array<bf16, 2>;
    for (int at = 0; at < kRows * kRows * kRows; ++at) {
      const auto [y, x, i] = std::array{at / kRows / kRows, at / kRows % kRows, at % kRows};
      const auto a = std::bit_cast<Pair>(tiles_[kTokens][y][i]);
      const auto b = std::bit_cast<Pair>(tiles_[kWeights][i][x]);
      uint32_t& sum = tiles_[kSums][y][x];
      sum = std::bit_cast<uint32_t>(std::bit_cast<float>(sum) + float(a[0]) * float(b[0]) +
                                    float(a[1]) * float(b[1]));
    }
  }

 private:
  static constexpr int kRows = 16;
  using Row = std::array<uint32_t, 16>;

  std::array<std::array<Row, kRows>, 8> tiles_{};
};

TEST(Amx, AddsEachProductOnce) {
  for (const auto& [rows, width, depth] :
       {std::array<int64_t, 3>{1, 33, 4200}, {17, 70, 1031}, {530, 5, 520}, {40, 530, 31}, {3, 8, 0}}) {
    const Values x = small_integers(rows * depth, 1);
    const Values w = small_integers(width * depth, 2);
    const Values exact = reference::Linear{{w, size_t(width), size_t(depth)}}.of_rows(x, rows);
    const lf::Dims shape{rows, depth};
    for (const bool is_transposed : {false, true}) {
      run_alone(Backend::kCpu, [&](Trial& trial) {
        const auto tokens = trial.input(shape, as<bf16>(x));
        const auto weights =
            weights_in(trial, {std::ssize(exact) / shape[0], shape[1]}, as<bf16>(w), is_transposed);
        const auto out = trial.output<float>({shape[0], weights.shape()[0]});
        using Epilogue = lf::detail::Epilogue<TF::ENABLED, lf::PerThreadWrite<float>>;
        const Epilogue epilogue{{{out}}};
        cpu::multiply_tiles<cpu::AmxUnit<ModelTiles>>(
            2, lf::detail::checked_factors<bf16>("test", {tokens, weights, {}, {}}, false, 1, out.shape()[1]),
            {&epilogue, cpu::finish_row<Epilogue>});
        trial.expect_equal(out, exact);
      });
    }
  }
}

}  // namespace
