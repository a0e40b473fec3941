#pragma once

#include <lanefuse/core/execution_model/chain.h>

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

/// What a sampler is given: one plane of the source. With kHints its rows only prefetch, and give zeros.
template <class Source, TF kFusion, bool kHints>
struct SourcePlane {
  using Value = ValueOf<Source>;
  const Source* source;
  int64_t z;
  bool* can_sample;  // Cleared by any row that can't be.

  [[nodiscard]] LF_FN auto operator[](int32_t y) const {
    const ThreadFusionAdapter<Source, kFusion> adapter(*source, {0, y, z});
    const auto columns = static_cast<int>(extent_of(*source).width);
    *can_sample = *can_sample && adapter.can_sample(columns);
    return SourceRow<ThreadFusionAdapter<Source, kFusion>, kHints>{adapter, columns};
  }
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
/// `sampler.exec(plane, y)` is called once for a row of the output, and returns a generic function of the
/// column x. That reads `plane[source_y][source_x]`, inside the source's extent. An x is an int32_t or a
/// vector of them, as the V of any exec() is.
template <class Sampler, ReadOperation Source>
class SampledRead {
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
    return row<TF::DISABLED, false>(at).at(static_cast<int32_t>(at.x));
  }
  void for_each_part(const auto& visit) const { visit(source_); }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  template <TF kFusion, bool kHints>
  [[nodiscard]] LF_FN auto row(Position start) const {
    bool can_sample = true;
    auto at = sampler_.exec(detail::SourcePlane<Source, kFusion, kHints>{&source_, start.z, &can_sample},
                            static_cast<int32_t>(start.y));
    return detail::SampledRow<decltype(at)>{at, can_sample};
  }

 private:
  Source source_;
  Sampler sampler_;
  int32_t width_;
  int32_t height_;
};

}  // namespace lanefuse
