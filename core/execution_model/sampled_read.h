#pragma once

#include <lanefuse/core/execution_model/chain.h>

namespace lanefuse {
namespace detail {

template <class Adapter>
struct SourceRow {
  Adapter adapter;
  int columns;

  [[nodiscard]] LF_FN auto operator[](auto x) const { return adapter.sample(x, columns); }
};

/// What a sampler is given: one plane of the source.
template <class Source, TF kFusion>
struct SourcePlane {
  using Value = ValueOf<Source>;
  const Source* source;
  int64_t z;

  [[nodiscard]] LF_FN SourceRow<ThreadFusionAdapter<Source, kFusion>> operator[](int32_t y) const {
    return {{*source, {0, y, z}}, static_cast<int>(extent_of(*source).width)};
  }
};

void check_sampled_sizes(const char* op, const Extent& source, int64_t width, int64_t height);

}  // namespace detail

/// The greatest width and height of a SampledRead and of its source. Within it, a float is never half a
/// column off.
inline constexpr int64_t kMaxSampledSize = 1 << 20;

/// A Read whose elements are computed from those of another Read, at columns that it chooses.
///
/// `sampler.exec(plane, y)` is called once for a row of the output, and returns a generic function of the
/// column x. That reads `plane[source_y][source_x]`, inside the source's extent. An x is an int32_t or a
/// vector of them, as the V of any exec() is.
template <class Sampler, ReadOperation Source>
class SampledRead {
 public:
  using SampledSource = Source;

  SampledRead(const Sampler& sampler, const Source& source, int64_t width, int64_t height)
      : source_(source),
        sampler_(sampler),
        width_(static_cast<int32_t>(width)),
        height_(static_cast<int32_t>(height)) {
    detail::check_sampled_sizes("SampledRead", extent_of(source), width, height);
  }

  [[nodiscard]] LF_FN Extent extent() const { return {width_, height_, extent_of(source_).depth}; }
  [[nodiscard]] LF_FN auto exec(Position at) const {
    return row<TF::DISABLED>(at)(static_cast<int32_t>(at.x));
  }
  void for_each_part(const auto& visit) const { visit(source_); }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  template <TF kFusion>
  [[nodiscard]] LF_FN auto row(Position at) const {
    return sampler_.exec(detail::SourcePlane<Source, kFusion>{&source_, at.z}, static_cast<int32_t>(at.y));
  }

 private:
  Source source_;
  Sampler sampler_;
  int32_t width_;
  int32_t height_;
};

}  // namespace lanefuse
