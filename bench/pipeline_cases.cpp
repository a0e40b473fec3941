#include "../fixtures/case_parts.h"
#include "../fixtures/reference/image.h"
#include "cases.h"
#include "pipelines.h"

namespace bench {
namespace {

constexpr int64_t kImageWidth = 3840;
constexpr int64_t kImageHeight = 2160;

/// A case for each of the Passes. `make()` gives the last two arguments of problem(), but its `prepare` takes
/// the Passes too.
template <class T, class Make>
void add_variants(std::vector<Case>& cases, const std::string& name, int64_t bytes, int64_t width,
                  const Make& make) {
  static constexpr std::array kNames{"tf_on", "tf_off", "separate"};
  for (size_t timed = 0; timed < kNames.size(); ++timed) {
    const auto make_problem = [=] {
      const auto parts = make();
      const auto variant = [&](size_t which) {
        return problem<T>(
            width, [=](auto& arena) { return parts.first(arena, static_cast<Passes>(which)); }, parts.second);
      };
      Problem all = variant(timed);
      for (size_t other = 1; other < kNames.size(); ++other)
        all.twins.push_back(variant((timed + other) % kNames.size()).make_call);
      return all;
    };
    cases.push_back({name + "/" + kNames[timed], bytes, make_problem});
  }
}

/// Takes no memory unless the passes need it.
template <class T>
lf::View<T> spare(auto& arena, Passes passes, const lf::Dims& shape) {
  return passes == Passes::kSeparate ? arena.template output<T>(shape) : lf::View<T>();
}

template <class Arena>
using On = Pipelines<decltype(Arena::stream)>;

template <class T, class Function>
auto each(const Shared<T>& values, const Function& function) {
  return [=] {
    Values exact = to_doubles(*values);
    std::ranges::transform(exact, exact.begin(), function);
    return exact;
  };
}

auto mul_add_mul_add(int64_t side) {
  const auto values = random<float>(side * side, 1);
  const auto prepare = [=]<class A>(A& arena, Passes passes) {
    return std::bind_front(On<A>::mul_add_mul_add, arena.stream, passes, arena.input({side, side}, values),
                           arena.template result<float>({side, side}));
  };
  return std::pair(prepare, each(values, [](double x) { return (x * 1.5 + 2) * 0.75 - 1; }));
}

auto saturating_add(int64_t side) {
  const auto values = random<uint8_t>(side * side, 1, 255);
  const auto prepare = [=]<class A>(A& arena, Passes passes) {
    return std::bind_front(On<A>::saturating_add, arena.stream, passes, arena.input({side, side}, values),
                           spare<int16_t>(arena, passes, {side, side}),
                           arena.template result<uint8_t>({side, side}));
  };
  return std::pair(prepare, each(values, [](double x) { return std::min(x + 50, 255.0); }));
}

reference::Image exact_image(const Shared<Rgb>& pixels) {
  return {kImageWidth, kImageHeight, 3, to_doubles(*pixels)};
}

auto normalize() {
  const auto pixels = random<Rgb>(kImageWidth * kImageHeight, 1, 255);
  const auto prepare = [=]<class A>(A& arena, Passes passes) {
    return std::bind_front(On<A>::normalize, arena.stream, passes,
                           arena.input({kImageHeight, kImageWidth}, pixels),
                           arena.template result<FloatRgb>({kImageHeight, kImageWidth}));
  };
  return std::pair(prepare, [=] { return reference::normalize(exact_image(pixels), kMean, kStddev).values; });
}

/// The boxes lie apart, at odd addresses, so that each brings its own bytes from memory.
auto crop_resize_normalize(int64_t count, int64_t from, int64_t to) {
  const auto pixels = random<Rgb>(kImageWidth * kImageHeight, 1, 255);
  std::vector<lf::Box> boxes;
  boxes.reserve(count);
  for (int64_t i = 0; i < count; ++i) boxes.push_back({i % 10 * 371 + 5, i / 10 * 400 + 7, from, from});
  const auto prepare = [=]<class A>(A& arena, Passes passes) {
    return std::bind_front(
        On<A>::crop_resize_normalize, arena.stream, passes, arena.input({kImageHeight, kImageWidth}, pixels),
        boxes, spare<Rgb>(arena, passes, {count, from, from}),
        spare<FloatRgb>(arena, passes, {count, to, to}), arena.template result<float>({count, 3, to, to}));
  };
  return std::pair(prepare, [=] {
    return reference::crop_resize_normalize(exact_image(pixels), boxes, to, to, kMean, kStddev);
  });
}

auto circular_batch(int64_t count, int64_t side) {
  const auto values = random<float>(count * side * side, 1);
  const auto prepare = [=]<class A>(A& arena, Passes passes) {
    return std::bind_front(On<A>::circular_batch, arena.stream, passes,
                           arena.input({count, side, side}, values),
                           arena.template result<float>({count, side, side}));
  };
  return std::pair(prepare, [=] {
    Values exact = each(values, [](double x) { return 2 * x; })();
    std::ranges::rotate(exact, exact.begin() + side * side);
    return exact;
  });
}

auto dequantized_rms_norm(int64_t rows, int64_t width) {
  const auto codes = random<lf::e4m3>(rows * width, 1, 448);
  const auto scales = random<float>(rows, 2);
  const auto weight = random<lf::bf16>(width, 3);
  const auto prepare = [=]<class A>(A& arena, Passes passes) {
    return std::bind_front(On<A>::dequantized_rms_norm, arena.stream, passes,
                           arena.input({rows, width}, codes), arena.input({rows}, scales),
                           arena.input({width}, weight), spare<float>(arena, passes, {rows, width}),
                           arena.template result<lf::bf16>({rows, width}));
  };
  return std::pair(prepare, [=] {
    Values x = to_doubles(*codes);
    for (int64_t i = 0; i < rows * width; ++i) x[i] *= (*scales)[i / width];
    return reference::rms_norm(x, to_doubles(*weight));
  });
}

}  // namespace

std::vector<Case> pipeline_cases() {
  std::vector<Case> cases;
  add_variants<float>(cases, "pipeline/mul_add_mul_add/4096x4096/f32", 8LL * 4096 * 4096, 4096,
                      [] { return mul_add_mul_add(4096); });
  add_variants<float>(cases, "pipeline/normalize/2160x3840/u8x3", 15 * kImageWidth * kImageHeight,
                      3 * kImageWidth, normalize);
  add_variants<uint8_t>(cases, "pipeline/saturating_add/8192x8192/u8", 2LL * 8192 * 8192, 8192,
                        [] { return saturating_add(8192); });
  add_variants<float>(cases, "pipeline/circular_batch/50x512x512/f32", 8LL * 50 * 512 * 512, 512,
                      [] { return circular_batch(50, 512); });
  add_variants<lf::bf16>(cases, "pipeline/dequantized_rms_norm/8192x4096/e4m3", 3LL * 8192 * 4096, 4096,
                         [] { return dequantized_rms_norm(8192, 4096); });
  for (const Workload& workload : workloads()) {
    if (workload.op != "crop_resize_normalize") continue;
    const auto& sizes = workload.sizes;
    add_variants<float>(cases, workload.label(), workload.bytes, sizes.at("X"), [&sizes] {
      return crop_resize_normalize(sizes.at("B"), sizes.at("side"), sizes.at("X"));
    });
  }
  return cases;
}

}  // namespace bench
