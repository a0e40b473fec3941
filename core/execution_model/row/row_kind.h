#pragma once

#include <lanefuse/core/execution_model/scratch_sizes.h>

namespace lanefuse {

/// What a row program needs of its row. It says so with `static constexpr auto kKind = ...;`.
enum class RowKind : uint8_t {
  kReducing,    ///< The default: reductions and scans, on rows of any length.
  kColumnwise,  ///< None of those, so a row may be spread over many threads or blocks.
  kSelecting,   ///< top_k too, on rows of at most 1024.
  kShort,       ///< shift and other_half too, on rows of at most kPieceLength.
  kPieces,      ///< Each kPieceLength columns of a row reduce by themselves, and are read only once.
};

namespace detail {

template <class Program>
consteval RowKind kind_of() {
  if constexpr (requires { Program::kKind; }) {
    return Program::kKind;
  } else {
    return RowKind::kReducing;
  }
}

/// A long program may ask for this. The GPU then has three kernels for it and not nine, at some cost to rows
/// of under a thousand.
template <class Program>
concept WantsFewKernels = Program::kFewKernels;

/// A program that holds more than three kept values at once says so. A GPU's thread then gets fewer columns
/// and more registers.
template <class Program>
concept KeepsMany = Program::kKeepsMany;

constexpr int64_t longest_row(RowKind kind) {
  return kind == RowKind::kSelecting ? kMaxSelectionLength
         : kind == RowKind::kShort   ? kPieceLength
                                     : INT64_MAX;
}

}  // namespace detail
}  // namespace lanefuse
