#pragma once

#include "../../fixtures/reference/image.h"
#include "../support.h"
#include "kernels.h"

using reference::Image;

template <class Body>
void for_each_element_type(const Body& body) {
  body(Bytes<1>{});
  body(Bytes<2>{});
  body(Bytes<3>{});
  body(float{});
  body(Floats<4>{});
}

/// Below a pack, whole packs, packs with a remainder, and several windows.
inline constexpr std::array<int64_t, 6> kWidths{1, 5, 64, 75, 528, 2125};

/// Integers cover their whole range if they are bytes, and both signs otherwise.
template <class T>
std::vector<T> random_pixels(int64_t count, unsigned seed = 1) {
  return random_values<T>(count, seed, std::integral<lf::detail::ChannelOf<T>> ? 255.0F : 2.0F);
}

template <class T>
In<T> random_input(Trial& trial, const lf::Dims& shape, Placement placement = {}, unsigned seed = 1) {
  return trial.input(shape, random_pixels<T>(count_of(shape), seed), placement);
}

template <class T>
Values doubles_of(const Trial& trial, const lf::View<T>& view) {
  return to_doubles(trial.values(view));
}

/// All planes, one below the other.
template <class T>
Image image_of(const Trial& trial, const lf::View<T>& view) {
  return {view.extent().width, view.extent().rows(), lf::detail::kChannelsOf<T>, doubles_of(trial, view)};
}

template <class Function>
Values mapped(Values values, const Function& function) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

/// Runs `Kernels<Stream, ...>::kernel(stream, fusion, arguments...)`.
#define RUN(trial, kernel, ...) \
  (trial).run([&]<class S>(S stream, TF fusion) { kernel(stream, fusion, __VA_ARGS__); })
