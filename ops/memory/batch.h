#pragma once

#include <optional>
#include <ranges>

#include <lanefuse/core/execution_model/operations/chain.h>
#include <lanefuse/ops/memory/fill.h>

namespace lanefuse {
namespace detail {

template <size_t kCapacity, class Op>
struct AtMost : std::span<const Op> {};

/// How many planes a batch has room for. The default lets three batches share a launch.
template <class Range>
inline constexpr size_t kBatchCapacity = 32;
template <class Op, size_t kSize>
inline constexpr size_t kBatchCapacity<std::array<Op, kSize>> = kSize;
template <class Op, size_t kCapacity>
inline constexpr size_t kBatchCapacity<AtMost<kCapacity, Op>> = kCapacity;

template <class Range, class Op>
concept RangeOf =
    std::ranges::random_access_range<Range> && std::same_as<std::ranges::range_value_t<Range>, Op>;

/// What BatchRead and BatchWrite share.
template <class Op, size_t kCapacity>
class Batch {
 public:
  static constexpr bool kFixedGeometry = true;
  static constexpr bool kPads = true;
  static constexpr bool kPartsArePlanes = true;

  /// The largest width and height in use, and all the planes.
  [[nodiscard]] LF_FN Extent extent() const { return extent_; }

  [[nodiscard]] LF_FN ForwardedAccess<Op> forwarded_access(Position at) const {
    const auto z = static_cast<size_t>(at.z);
    const bool inside = at.x < sizes_[z].width && at.y < sizes_[z].height;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): a plane that has a size is set.
    return {inside ? &*planes_[z] : nullptr, {at.x, at.y, 0}, inside ? sizes_[z].width - at.x : kAllColumns};
  }

  void for_each_part(const auto& visit) const {
    for (int64_t z = 0; z < used_; ++z) visit(plane(z));
  }

  // For the library's own use.
  [[nodiscard]] Extent plane_extent(int64_t z) const {
    return z < used_ ? extent_of(plane(z)) : Extent{0, 0, 0};
  }

 protected:
  template <class PlaneAt>
  Batch(const char* op, int64_t size, int64_t used, const PlaneAt& plane_at)
      : extent_{0, 0, size}, used_(used) {
    if (size > int64_t{kCapacity})
      refuse(op, "there is room for ", kCapacity, " planes, but ", size,
             " were given; at_most<N>(planes) makes more");
    if (used_ < 0 || used_ > size)
      refuse(op, "used must be from 0 to the batch size ", size, ", but is ", used_);
    for (int64_t z = 0; z < used_; ++z) {
      const Extent own = extent_of(planes_[static_cast<size_t>(z)].emplace(plane_at(z)));
      if (own.depth != 1) refuse(op, "each Operation must be one plane, but number ", z, " has extent ", own);
      sizes_[static_cast<size_t>(z)] = {own.width, own.height};
      extent_.width = std::max(extent_.width, own.width);
      extent_.height = std::max(extent_.height, own.height);
    }
  }

  Batch(const char* op, const RangeOf<Op> auto& planes, int64_t used)
      : Batch(op, std::ssize(planes), used, [&](int64_t z) { return std::ranges::begin(planes)[z]; }) {}

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the planes in use are set.
  [[nodiscard]] const Op& plane(int64_t z) const { return *planes_[static_cast<size_t>(z)]; }
  [[nodiscard]] int64_t used() const { return used_; }

 private:
  struct Size {
    int64_t width;
    int64_t height;
  };

  std::array<std::optional<Op>, kCapacity> planes_;
  std::array<Size, kCapacity> sizes_{};  // Zero for the planes that are not used.
  Extent extent_;
  int64_t used_;
};

}  // namespace detail

/// Gives a batch that is made from these planes room for kCapacity of them.
template <size_t kCapacity, std::ranges::contiguous_range Planes>
detail::AtMost<kCapacity, std::ranges::range_value_t<Planes>> at_most(const Planes& planes) {
  return {planes};
}

/// Plane z is read by the z-th of several Reads, which may differ in size. Outside a plane's own extent, and
/// in the planes from `used` on, it reads `fallback`.
template <ReadOperation Op, size_t kCapacity>
class BatchRead final : public detail::Batch<Op, kCapacity> {
 public:
  explicit BatchRead(const detail::RangeOf<Op> auto& planes) : BatchRead(planes, std::ssize(planes)) {}

  template <class Fallback = ValueOf<Op>>
  BatchRead(const detail::RangeOf<Op> auto& planes, std::integral auto used, const Fallback& fallback = {})
      : BatchRead::Batch("BatchRead", planes, static_cast<int64_t>(used)),
        fallback_(detail::checked_fill<ValueOf<Op>>("BatchRead", "fallback", fallback)) {}

  [[nodiscard]] LF_FN ValueOf<Op> exec(Position at) const {
    const auto access = this->forwarded_access(at);
    return access.op != nullptr ? access.op->exec(access.position) : fallback_;
  }
  [[nodiscard]] auto then(const auto&... steps) const { return chain(*this, steps...); }

  // For the library's own use.
  BatchRead(int64_t size, int64_t used, const std::invocable<int64_t> auto& plane_at,
            ValueOf<Op> fallback = {})
      : BatchRead::Batch("BatchRead", size, used, plane_at), fallback_(fallback) {}

  template <class Function>
  [[nodiscard]] auto map_planes(const Function& function) const {
    using Mapped = std::remove_cvref_t<std::invoke_result_t<Function, const Op&>>;
    return BatchRead<Mapped, kCapacity>(
        this->extent().depth, this->used(), [&](int64_t z) { return function(this->plane(z)); },
        lanefuse::cast<ValueOf<Mapped>>(fallback_));
  }

 private:
  ValueOf<Op> fallback_;
};
template <std::ranges::range Planes, class... Rest>
BatchRead(Planes, Rest...) -> BatchRead<std::ranges::range_value_t<Planes>, detail::kBatchCapacity<Planes>>;

/// Plane z is written by the z-th of several Writes, which may differ in size. Nothing is written outside a
/// plane's own extent, or to the planes from `used` on.
template <WriteOperation Op, size_t kCapacity>
class BatchWrite final : public detail::Batch<Op, kCapacity> {
 public:
  explicit BatchWrite(const detail::RangeOf<Op> auto& planes) : BatchWrite(planes, std::ssize(planes)) {}
  BatchWrite(const detail::RangeOf<Op> auto& planes, std::integral auto used)
      : BatchWrite::Batch("BatchWrite", planes, static_cast<int64_t>(used)) {}

  LF_FN void exec(Position at, ValueOf<Op> value) const {
    const auto access = this->forwarded_access(at);
    if (access.op != nullptr) access.op->exec(access.position, value);
  }
};
template <std::ranges::range Planes, class... Rest>
BatchWrite(Planes, Rest...) -> BatchWrite<std::ranges::range_value_t<Planes>, detail::kBatchCapacity<Planes>>;

}  // namespace lanefuse
