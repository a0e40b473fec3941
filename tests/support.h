#pragma once

#include <gmock/gmock.h>

#include <lanefuse/core/testing/gtest.h>

#include "../fixtures/reference/rows.h"

namespace lf = lanefuse;
using lf::bf16;
using lf::fp16;
using lf::TF;
using lf::testing::Backend;
using lf::testing::compare;
using lf::testing::Placement;
using lf::testing::random_values;
using lf::testing::run_alone;
using lf::testing::to_doubles;
using lf::testing::Trial;
using reference::Values;

template <class T>
inline constexpr reference::Format kFormatOf = std::same_as<T, bf16>   ? reference::kBf16
                                               : std::same_as<T, fp16> ? reference::kF16
                                                                       : reference::kF32;

template <class T>
std::vector<T> as(const Values& values) {
  std::vector<T> result;
  result.reserve(values.size());
  for (const double value : values)
    result.push_back(static_cast<T>(static_cast<lf::detail::Widened<T>>(value)));
  return result;
}

inline int64_t count_of(const lf::Dims& shape) { return lf::detail::Layout(shape).extent().elements(); }

inline lf::Dims with_width(lf::Dims shape, int64_t width) {
  shape[shape.rank() - 1] = width;
  return shape;
}

inline Values repeated(const Values& pattern, size_t count) {
  Values values(count);
  for (size_t i = 0; i < count; ++i) values[i] = pattern[i % pattern.size()];
  return values;
}

/// Integers from -2 to 2. Sums of their products are exact, so GEMMs of them have one right answer.
inline Values small_integers(int64_t count, unsigned seed) {
  Values values = to_doubles(random_values<float>(count, seed, 2.9F));
  for (double& value : values) value = std::trunc(value) + 0.0;
  return values;
}

template <class Body>
void for_each_float_type(const Body& body) {
  body(float{});
  body(fp16{});
  body(bf16{});
}

/// Under the slower GPU sanitizers, which need each kernel but not each size.
inline bool wants_few_lengths() { return std::getenv("LANEFUSE_TEST_FEW_LENGTHS") != nullptr; }

/// Those sanitizers get a shorter row that still takes several blocks, and is aligned alike.
inline int64_t affordable(int64_t length) {
  return wants_few_lengths() ? std::min(length, 65'536 + length % 1024) : length;
}

/// Every length up to two of the widest vectors, then both sides of each size at which a kernel changes.
inline std::vector<int64_t> swept_lengths() {
  // One for each size of team, with whole packs and without.
  if (wants_few_lengths()) return {3, 48, 511, 771, 1152, 4096, 8191, 12288, 32768, 50'000};
  std::vector<int64_t> lengths(34);
  std::iota(lengths.begin(), lengths.end(), 1);
  lengths.insert(lengths.end(), {48, 96, 771, 1152, 7168, 12288, 50'000});
  for (int64_t size = 64; size <= 32768; size *= 2) lengths.insert(lengths.end(), {size - 1, size, size + 8});
  return lengths;
}

/// Dense; a misaligned start; aligned padding; padding that misaligns later rows; every other element.
inline const std::vector<Placement> kPlacements{{},
                                                {.misalignment = 1},
                                                {.row_padding = 16},
                                                {.misalignment = 4, .row_padding = 3},
                                                {.column_stride = 2}};

/// Matrices with these values. If they are transposed, their memory runs down the columns.
template <class T>
lf::View<const T> weights_in(Trial& trial, lf::Dims shape, const std::vector<T>& values, bool is_transposed,
                             Placement placement = {}) {
  if (!is_transposed) return trial.input(shape, values, placement);
  const int64_t height = shape[shape.rank() - 2];
  const int64_t width = std::exchange(shape[shape.rank() - 1], height);
  shape[shape.rank() - 2] = width;
  std::vector<T> stored(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i)
    stored[i - i % (height * width) + i % width * height + i / width % height] = values[i];
  return trial.input(shape, stored, placement).transpose(-1, -2);
}

/// For a body with a matrix product: compare(), and the CPU's native products too.
inline void compare_products(Backend backend, const std::function<void(Trial&)>& body) {
  compare(backend, body);
  if (backend == Backend::kCpu) run_alone(backend, body);
}

/// Expects `call` to throw std::invalid_argument with this text in its message.
template <class Call>
void expect_refusal(const Call& call, const std::string& text) {
  EXPECT_THAT(call, testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(text)));
}

/// An output that nothing may write to: the trial fails if anything does.
template <class T>
lf::View<T> untouchable(Trial& trial, const lf::Dims& shape) {
  const auto view = trial.input(shape, random_values<T>(count_of(shape), 99, 100));
  return {const_cast<T*>(view.data()), view.shape(), view.device()};
}
