#pragma once

#include <utility>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse::detail {

/// Hands out a scratch part by part. Without memory, it only adds up their sizes.
class ScratchParts {
 public:
  explicit ScratchParts(const Scratch& scratch = {}) : scratch_(scratch) {}

  AnyView take(DType dtype, const Dims& shape) {
    const auto bytes = static_cast<size_t>(Layout(shape).extent().elements()) * size_of(dtype);
    return {advance(bytes), dtype, shape, scratch_.device()};
  }
  Scratch take(size_t bytes) { return {advance(bytes), {static_cast<int64_t>(bytes)}, scratch_.device()}; }

  [[nodiscard]] size_t used() const { return used_; }

 private:
  std::byte* advance(size_t bytes) {
    constexpr size_t kCacheLine = 128;
    const size_t start = std::exchange(used_, used_ + ceil_div(bytes, kCacheLine) * kCacheLine);
    return scratch_.data() != nullptr ? scratch_.data() + start : nullptr;
  }

  Scratch scratch_;
  size_t used_ = 0;
};

}  // namespace lanefuse::detail
