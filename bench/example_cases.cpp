#include "../examples/mamba/mamba.h"
#include "../examples/model_kernels/model_kernels.h"
#include "../examples/nvfp4/nvfp4.h"
#include "../fixtures/case_parts.h"
#include "cases.h"

// The tests hold these kernels to float64, so here they are only timed.

namespace bench {
namespace {

using lf::bf16;
using model_kernels::Rgb;

constexpr int64_t kRows = 8192;
constexpr int64_t kWidth = 4096;
constexpr int64_t kElements = kRows * kWidth;
constexpr int64_t kGatesAndUps = 28672;  // Of Llama-3.1-8B.

// Mamba 2.8B, on four packed sequences.
constexpr int64_t kChannels = 5120;
constexpr int64_t kTime = 4096;
constexpr int64_t kStates = 16;
constexpr int32_t kSequenceLength = 1024;

template <class T>
lf::View<T> drawn(auto& arena, const lf::Dims& shape, float scale = 2) {
  return arena.input(shape, random<T>(lf::detail::Layout(shape).extent().elements(), 1, scale));
}

template <class T>
lf::View<T> counted(auto& arena, const lf::Dims& shape, const auto& value_at) {
  std::vector<T> values(lf::detail::Layout(shape).extent().elements());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(value_at(static_cast<int32_t>(i)));
  return arena.input(shape, share(std::move(values)));
}

mamba::Packing packing(auto& arena) {
  return {counted<int32_t>(arena, {1, kTime}, [](int32_t step) { return step / kSequenceLength; }),
          counted<int32_t>(arena, {1, kTime}, [](int32_t step) { return step % kSequenceLength; })};
}

template <class Arena>
using On = model_kernels::On<decltype(Arena::stream)>;

}  // namespace

std::vector<Case> example_cases() {
  std::vector<Case> cases;
  const auto add = [&](const std::string& name, int64_t bytes, const auto& prepare) {
    cases.push_back({"examples/" + name, bytes, [prepare] { return Problem{call_maker(prepare), {}}; }});
  };
  add("unpack_int4", kElements * 41 / 16, []<class A>(A& arena) {
    return std::bind_front(On<A>::unpack_int4, arena.stream, drawn<int32_t>(arena, {kRows, kWidth / 8}, 2e9),
                           drawn<bf16>(arena, {kRows, kWidth / 32}),
                           arena.template result<bf16>({kRows, kWidth}));
  });
  add("unpack_mxfp4", kElements * 81 / 32, []<class A>(A& arena) {
    return std::bind_front(
        On<A>::unpack_mxfp4, arena.stream, drawn<uint8_t>(arena, {kRows, kWidth / 2}, 255),
        counted<uint8_t>(arena, {kRows, kWidth / 32}, [](int32_t i) { return 120 + i % 9; }),
        arena.template result<bf16>({kRows, kWidth}));
  });
  add("rms_norm_backward", kElements * 6, []<class A>(A& arena) {
    const auto bytes = static_cast<int64_t>(lf::column_total_scratch_bytes<float>({kWidth, kRows}));
    return std::bind_front(On<A>::rms_norm_backward, arena.stream, arena.template output<std::byte>({bytes}),
                           drawn<bf16>(arena, {kRows, kWidth}), drawn<bf16>(arena, {kWidth}),
                           drawn<bf16>(arena, {kRows, kWidth}), arena.template output<bf16>({kRows, kWidth}),
                           arena.template result<float>({kWidth}));
  });
  add("transpose", kElements * 8, []<class A>(A& arena) {
    return std::bind_front(On<A>::transpose, arena.stream, drawn<float>(arena, {kRows, kWidth}),
                           arena.template result<float>({kWidth, kRows}));
  });
  add("to_channels_last", kElements * 4, []<class A>(A& arena) {
    return std::bind_front(On<A>::to_channels_last, arena.stream, drawn<bf16>(arena, {8, 256, 128, 128}),
                           arena.template result<bf16>({8, 128, 128, 256}));
  });
  add("warp", int64_t{2160} * 3840 * 15, []<class A>(A& arena) {
    return std::bind_front(On<A>::warp, arena.stream, drawn<Rgb>(arena, {2160, 3840}, 255),
                           std::array{0.96F, -0.26F, 300.0F, 0.26F, 0.96F, -400.0F},
                           arena.template result<lf::Pixel<float, 3>>({2160, 3840}));
  });
  for (const int64_t rows : {1, 16, 128, 4096}) {
    const int64_t bytes = kGatesAndUps * kWidth * 9 / 16 + 2 * rows * (kWidth + kGatesAndUps);
    add("nvfp4_linear/M=" + std::to_string(rows), bytes, [rows](auto& arena) {
      return std::bind_front([](const auto&... args) { nvfp4_linear(args...); }, arena.stream,
                             drawn<bf16>(arena, {rows, kWidth}),
                             drawn<uint8_t>(arena, {kGatesAndUps, kWidth / 2}, 255),
                             drawn<lf::e4m3>(arena, {kGatesAndUps, kWidth / 16}), 0.01F,
                             arena.template result<bf16>({rows, kGatesAndUps}));
    });
  }
  add("causal_conv1d", kChannels * kTime * 4, [](auto& arena) {
    const mamba::Convolution args{drawn<bf16>(arena, {kChannels, kTime}), drawn<float>(arena, {kChannels, 4}),
                                  drawn<float>(arena, {kChannels, 1}), packing(arena),
                                  arena.template result<bf16>({kChannels, kTime})};
    return [stream = arena.stream, args] { mamba::causal_conv1d(stream, args); };
  });
  add("selective_scan", kChannels * kTime * 6, [](auto& arena) {
    const lf::Dims states{kChannels, kTime / kSequenceLength * kStates};
    const mamba::SelectiveScan args{
        drawn<bf16>(arena, {kChannels, kTime}),
        counted<bf16>(arena, {kChannels, kTime},
                      [](int32_t i) { return 0.01F * static_cast<float>(1 + i % 7); }),
        counted<float>(arena, {kChannels, kStates}, [](int32_t i) { return -1 - i % kStates; }),
        drawn<bf16>(arena, {kStates, kTime}),
        drawn<bf16>(arena, {kStates, kTime}),
        drawn<float>(arena, {kChannels, 1}),
        drawn<float>(arena, states),
        packing(arena),
        arena.template result<bf16>({kChannels, kTime}),
        arena.template output<float>(states)};
    return [stream = arena.stream, args] { mamba::selective_scan(stream, args); };
  });
  return cases;
}

}  // namespace bench
