#pragma once

#include <string_view>
#include <typeinfo>
#include <utility>

#include <lanefuse/core/data/layout.h>

// What LANEFUSE_CHECKED adds to CPU code. Without it, and on the GPU, all of this compiles to nothing.

namespace lanefuse::detail {

/// Throws std::out_of_range. `operation` may be null.
[[noreturn]] void fail_out_of_bounds(const std::type_info* operation, const Layout& layout, Position at);

#if defined(LANEFUSE_CHECKED) && !defined(__CUDACC__)

inline constexpr bool kChecked = true;

/// The innermost Operation of the user's that this thread is in, or else the innermost of the library's.
inline thread_local const std::type_info* blamed_operation = nullptr;

/// While it lives, an access out of bounds is put down to Op.
template <class Op>
class Blame {
 public:
  Blame() {
    if (outer_ == nullptr || is_ours(*outer_) || !is_ours(typeid(Op))) blamed_operation = &typeid(Op);
  }
  Blame(const Blame&) = delete;
  Blame& operator=(const Blame&) = delete;
  ~Blame() { blamed_operation = outer_; }

 private:
  static bool is_ours(const std::type_info& type) {
    return std::string_view(type.name()).starts_with("N8lanefuse");
  }

  const std::type_info* outer_ = blamed_operation;
};

inline void check_bounds(const Layout& layout, Position at,
                         const std::type_info* operation = blamed_operation) {
  const auto has = [](int64_t size, int64_t index) { return index >= 0 && index < size; };
  const Extent size = layout.extent();
  // A single row or plane serves for all.
  if (!has(size.width, at.x) || !has(size.height == 1 ? INT64_MAX : size.height, at.y) ||
      !has(size.depth == 1 ? INT64_MAX : size.depth, at.z))
    fail_out_of_bounds(operation, layout, at);
}

/// Checks accesses that go by a pointer into one row of a view. Derive from it: as a [[no_unique_address]]
/// member, nvcc 13.0 lets it spoil the one that it overlaps.
class RowBounds {
 public:
  template <class Op>
  void watch_row(const Op& op, Position start) {
    const Blame<Op> blame;
    operation_ = blamed_operation;
    layout_ = &layout_of(op.contiguous_data());
    start_ = start;
  }

  void check_columns(int64_t x, int count = 1) const {
    for (int64_t at = x; at < x + count; ++at)
      check_bounds(*layout_, {start_.x + at, start_.y, start_.z}, operation_);
  }

 private:
  const Layout* layout_ = nullptr;
  Position start_;
  const std::type_info* operation_ = nullptr;
};

#else

inline constexpr bool kChecked = false;

template <class Op>
struct Blame {};

LF_FN void check_bounds(const Layout& /*layout*/, Position /*at*/) {}

struct RowBounds {
  static LF_FN void watch_row(const auto& /*op*/, Position /*start*/) {}
  static LF_FN void check_columns(int64_t /*x*/, int /*count*/ = 1) {}
};

#endif

}  // namespace lanefuse::detail
