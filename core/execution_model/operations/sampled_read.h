#pragma once

#include <lanefuse/core/execution_model/operations/chain.h>

namespace lanefuse {
namespace detail {

template <class Adapter, bool kHints>
struct SourceRow {
  Adapter adapter;
  int columns;

  template <class X>
  [[nodiscard]] LF_FN auto operator[](X x) const {
    return adapter.sample(std::conditional_t<kHints, Hint<X>, X>{x}, columns);
  }
};

/// A whole plane, for a sampler whose rows differ from column to column.
template <class Source, TF kFusion, bool kHints>
struct SourceArea {
  AreaAdapter<Source, kFusion> adapter;

  template <class X>
  [[nodiscard]] LF_FN auto operator()(X x, X y) const {
    if constexpr (kHints) {
      return Widened<ValueOf<Source>>{};
    } else {
      return adapter.sample(x, y);
    }
  }
};

/// What a sampler is given: one plane of the source. With kHints its rows only prefetch, and give zeros.
template <class Source, TF kFusion, bool kHints>
class SourcePlane {
 public:
  using Value = ValueOf<Source>;

  LF_FN SourcePlane(const Source& source, int64_t z) : source_(&source), z_(z) {}
  // A sampler's function captures rows, and not the plane: they must all be known before it runs.
  SourcePlane(const SourcePlane&) = delete;
  SourcePlane& operator=(const SourcePlane&) = delete;

  /// Whether that holds for all the rows that were taken.
  [[nodiscard]] LF_FN bool can_sample() const { return can_sample_; }

  [[nodiscard]] LF_FN auto operator[](int32_t y) const {
    const ThreadFusionAdapter<Source, kFusion> adapter(*source_, {0, y, z_});
    const auto columns = static_cast<int>(extent_of(*source_).width);
    can_sample_ = can_sample_ && adapter.can_sample(columns);
    return SourceRow<ThreadFusionAdapter<Source, kFusion>, kHints>{adapter, columns};
  }

  [[nodiscard]] LF_FN SourceArea<Source, kFusion, kHints> area() const {
    const AreaAdapter<Source, kFusion> adapter(*source_, z_);
    can_sample_ = can_sample_ && adapter.can_sample();
    return {adapter};
  }

 private:
  const Source* source_;
  int64_t z_;
  mutable bool can_sample_ = true;
};

template <class Function>
struct SampledRow {
  Function at;
  bool can_sample;
};

void check_sampled_sizes(const char* op, const Extent& source, int64_t width, int64_t height);

}  // namespace detail

/// A Read whose elements are computed from those of another Read, at columns that it chooses.
///
/// `sampler.exec(plane, y)` is called once for a row of the output. It takes the rows that it needs as
/// `plane[source_y]`, and returns a generic function of the column x that captures them by value and reads
/// `row[source_x]`. Both lie inside the source. An x is an int32_t or a vector of them, as any exec()'s V is.
/// If the source's row depends on x too, it captures `plane.area()` and reads `area(source_x, source_y)`.
template <class Sampler, ReadOperation Source>
class SampledRead final {
 public:
  using SampledSource = Source;
  static constexpr bool kFixedGeometry = detail::FixedGeometry<Sampler>;

  SampledRead(const Sampler& sampler, const Source& source, int64_t width, int64_t height)
      : source_(source),
        sampler_(sampler),
        width_(static_cast<int32_t>(width)),
        height_(static_cast<int32_t>(height)) {
    detail::check_sampled_sizes("SampledRead", extent_of(source), width, height);
  }

  [[nodiscard]] LF_FN Extent extent() const { return {width_, height_, extent_of(source_).depth}; }
  [[nodiscard]] LF_FN auto exec(Position at) const {
    [[maybe_unused]] const detail::Blame<Sampler> blame{};
    return row<TF::DISABLED, false>(at).at(static_cast<int32_t>(at.x));
  }
  void for_each_part(const auto& visit) const { visit(source_); }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  template <TF kFusion, bool kHints>
  [[nodiscard]] LF_FN auto row(Position start) const {
    [[maybe_unused]] const detail::Blame<Sampler> blame{};
    const detail::SourcePlane<Source, kFusion, kHints> plane(source_, start.z);
    auto at = sampler_.exec(plane, static_cast<int32_t>(start.y));
    return detail::SampledRow<decltype(at)>{at, plane.can_sample()};
  }

 private:
  Source source_;
  Sampler sampler_;
  int32_t width_;
  int32_t height_;
};

}  // namespace lanefuse
