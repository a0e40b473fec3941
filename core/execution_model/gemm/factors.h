#pragma once

#include <lanefuse/core/execution_model/partition/execute_partition.h>

// A GEMM as the backends see it: a dense one has a single group. Sizes, offsets and gather indices are made
// safe here and nowhere else.

namespace lanefuse::detail {

/// Each backend specialises this for its stream, with the static functions multiply, fill_other_rows and
/// has_fp8_unit.
template <class Stream>
struct GemmBackend {
  static_assert(kNever<Stream>,
                "lanefuse: a file with a GEMM must include <lanefuse/gemm_kernel.h>, take a "
                "lanefuse::Stream and be listed in lanefuse_add_kernels()");
};

/// Up to three dimensions, without the cases that a View has for more.
template <class T>
struct Strided {
  const T* data;
  Pitches pitches;

  explicit Strided(const View<const T>& view) : data(view.data()), pitches(layout_of(view).pitches()) {}
  Strided(const T* first, Pitches steps) : data(first), pitches(steps) {}

  LF_FN const T& operator[](int64_t x) const { return data[x * pitches.x]; }
  [[nodiscard]] LF_FN const T* row(int64_t y, int64_t z = 0) const {
    return data + y * pitches.y + z * pitches.z;
  }
};

/// Which of the result's rows each group has.
struct RowGroups {
  Strided<int32_t> sizes;  // Without data, one group has all rows.
  Strided<int32_t> offsets;
  int count;
  int32_t height;

  [[nodiscard]] LF_FN bool is_dense() const { return sizes.data == nullptr; }

  /// The part that lies within the result.
  LF_FN Group operator[](int group) const {
    if (is_dense()) return {0, height};
    const int64_t start = offsets[group];
    const auto within = [&](int64_t row) {
      return static_cast<int32_t>(std::clamp<int64_t>(row, 0, height));
    };
    return {within(start), std::max(0, within(start + sizes[group]) - within(start))};
  }

  /// Whether that is not all that was asked for.
  [[nodiscard]] LF_FN bool is_cut(int group) const { return (*this)[group].size != sizes[group]; }
};

/// What becomes of the rows that no product rightly fills: GroupedGemm's two flags.
struct OtherRows {
  bool are_zeroed;
  bool show_wrong_groups;
};

/// Cuts a group into as few blocks as it can, and those of about one size.
struct RowBlocking {
  uint32_t most;     ///< A multiple of the granule.
  uint32_t granule;  ///< All blocks but the last have a multiple of this many rows.

  [[nodiscard]] LF_FN uint32_t blocks(Group group) const { return ceil_div<uint32_t>(group.size, most); }

  [[nodiscard]] LF_FN Group block(Group group, uint32_t index) const {
    if (index >= blocks(group)) return {0, 0};
    const uint32_t rows = ceil_div<uint32_t>(group.size, blocks(group) * granule) * granule;
    return {static_cast<int32_t>(group.start + index * rows),
            static_cast<int32_t>(std::min(rows, group.size - index * rows))};
  }
};

/// Some rows of one group, from one of the result's columns on.
struct GemmTile {
  Group rows;
  int group;
  int column;
};

/// The operands. A line is a row of weights, which gives one sum for each token.
template <class T>
struct Factors {
  using Element = T;

  Strided<T> rows;
  Strided<T> weights;
  Strided<int32_t> gather;  // Without data, there is none.
  RowGroups groups;
  int32_t source_rows;
  int32_t width;
  int32_t depth;
  int32_t lines;  // With pairs there are two for each column: neighbours, or else `width` apart.
  bool has_pairs_apart;

  /// A tile with `count` lines takes them in one run. With pairs apart it takes a run of gates, and then
  /// their ups. This is its i-th line, or -1 past the result.
  [[nodiscard]] LF_FN int32_t line(int32_t column, int count, int i) const {
    if (!has_pairs_apart) {
      const int32_t found = (lines > width ? 2 * column : column) + i;
      return found < lines ? found : -1;
    }
    const bool is_up = i >= count / 2;
    column += is_up ? i - count / 2 : i;
    return column >= width ? -1 : is_up ? column + width : column;
  }

  /// What the result's row y is made from. Null stands for zeros.
  [[nodiscard]] LF_FN const T* row(int32_t y) const { return row_in(rows, y); }

  template <class U>
  [[nodiscard]] LF_FN const U* row_in(const Strided<U>& matrix, int32_t y) const {
    const int32_t source = gather.data != nullptr ? gather[y] : y;
    return is_below(source, source_rows) ? matrix.row(source) : nullptr;
  }
};

}  // namespace lanefuse::detail
