#include <lanefuse/backends/cpu/gemm/amx_unit.h>
#include <lanefuse/gemm_kernel.h>

#include "../../fixtures/reference/linear.h"
#include "../ops/attention/attention_support.h"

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
      for (const int half : {0, 1}) {
        const float product = flushed(flushed(float(a[half])) * flushed(float(b[half])));
        sum = std::bit_cast<uint32_t>(flushed(std::bit_cast<float>(sum) + product));
      }
    }
  }

 private:
  static constexpr int kRows = 16;
  using Row = std::array<uint32_t, 16>;

  static float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? 0 : x; }

  std::array<std::array<Row, kRows>, 8> tiles_{};
};

void expect_products(const Values& x, const Values& w, int64_t rows, int64_t width, int64_t depth) {
  const Values exact = reference::Linear{{w, size_t(width), size_t(depth)}}.of_rows(x, rows);
  for (const bool is_transposed : {false, true}) {
    run_alone(Backend::kCpu, [&](Trial& trial) {
      const auto tokens = trial.input({rows, depth}, as<bf16>(x));
      const auto weights = weights_in(trial, {width, depth}, as<bf16>(w), is_transposed);
      const auto out = trial.output<float>({rows, width});
      using Epilogue = lf::detail::Epilogue<TF::ENABLED, lf::PerThreadWrite<float>>;
      const Epilogue epilogue{{{out}}};
      cpu::multiply_tiles<cpu::AmxUnit<ModelTiles>>(
          2, lf::detail::checked_factors<bf16>("test", {tokens, weights, {}, {}}, false, 1, width),
          {&epilogue, cpu::finish_row<Epilogue>});
      trial.expect_equal(out, exact);
    });
  }
}

TEST(Amx, AddsEachProductOnce) {
  for (const auto& [rows, width, depth] :
       {std::array<int64_t, 3>{1, 33, 4200}, {17, 70, 1031}, {530, 5, 520}, {40, 530, 31}, {3, 8, 0}}) {
    expect_products(small_integers(rows * depth, 1), small_integers(width * depth, 2), rows, width, depth);
  }
}

TEST(Amx, KeepsSubnormalFactorsAndSums) {
  constexpr int64_t kRows = 40;
  constexpr int64_t kWidth = 70;
  constexpr int64_t kDepth = 600;
  const auto scaled = [](Values values, int64_t first_row, int exponent) {
    for (int64_t i = first_row * kDepth; i < std::ssize(values); ++i)
      values[i] = std::ldexp(values[i], exponent);
    return values;
  };
  for (const auto& [of_x, of_w] : {std::array{-132, 100}, {100, -132}, {-70, -70}}) {
    // Where a scale is large, it goes to every row, so that no exact sum is too small for a float.
    expect_products(scaled(small_integers(kRows * kDepth, 1), of_x < 0 ? 35 : 0, of_x),
                    scaled(small_integers(kWidth * kDepth, 2), of_w < 0 ? 50 : 0, of_w), kRows, kWidth,
                    kDepth);
  }
}

void expect_attention(const Text<bf16>& text) {
  run_alone(Backend::kCpu, [&](Trial& trial) {
    expect_any_cut_alike(
        trial, text, []<class Stream>(Stream stream, const lf::Scratch& scratch, const auto& call) {
          if constexpr (std::same_as<Stream, lf::CpuStream>) {
            cpu::attend_with<cpu::AmxUnit<ModelTiles>>(stream, scratch, lf::detail::batch_of(call),
                                                       lf::detail::operands_of(call, false), {});
          }
        });
  });
}

TEST(Amx, AttentionHasTheSameBitsHoweverItIsCut) { expect_attention({{2, 1, 40}, 530}); }

TEST(Amx, AttentionKeepsSubnormalKeysAndValues) {
  const auto scale = [](Values& values, int exponent) {
    for (double& value : values) value = std::ldexp(std::round(std::abs(value) * 16), exponent - 4);
  };
  Text<bf16> text{{1, 1, 8}, 530};
  scale(text.v, -125);
  for (size_t i = 0; i < text.v.size(); i += 3) text.v[i] = 0x7fp-133;
  expect_attention(text);
  text = {{.heads = 1, .kv_heads = 1, .size = 8, .scale = 16.0F}, 530};
  scale(text.q, 125);
  scale(text.k, -128);
  expect_attention(text);
}

}  // namespace
