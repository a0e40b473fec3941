#pragma once

#include <initializer_list>
#include <span>

#include <lanefuse/core/data/any_view.h>
#include <lanefuse/core/data/overlap.h>
#include <lanefuse/core/data/scratch.h>
#include <lanefuse/core/error.h>

// The checks that ops and patterns share. Each names the op, the argument and the values.

namespace lanefuse::detail {

/// "x", or as much as "plane 0 of operand 2 of chain 3" where a pattern knows only the position.
struct ArgumentName {
  const char* text = "operand";
  int number = 0;
  int chain = 0;
  int plane = -1;
};

std::ostream& operator<<(std::ostream& out, const ArgumentName& name);

/// Whether an output may be exactly an input.
enum class InPlace : bool { kRefused, kAllowed };

/// A view that a call reads, or writes if its elements are not const.
struct Argument {
  Argument() = default;

  template <class T>
  Argument(ArgumentName argument, const View<T>& view, InPlace sharing = InPlace::kRefused)
      : name(argument),
        footprint{view.data(), &layout_of(view), sizeof(ChannelOf<T>)},
        alignment(alignof(T)),
        device(view.device()),
        written(!std::is_const_v<T>),
        in_place(sharing) {}

  template <class Void>
  Argument(ArgumentName argument, const ErasedView<Void>& view, InPlace sharing = InPlace::kRefused)
      : name(argument),
        footprint{view.data(), &layout_of(view), static_cast<int64_t>(size_of(view.dtype()))},
        alignment(size_of(view.dtype())),
        device(view.device()),
        dtype(view.dtype()),
        written(!std::is_const_v<Void>),
        in_place(sharing) {}

  [[nodiscard]] bool is_given() const {
    return footprint.data != nullptr || footprint.layout->shape().rank() > 0;
  }
  /// Left out or without elements: a call never touches it.
  [[nodiscard]] bool is_empty() const { return !is_given() || footprint.layout->extent().elements() == 0; }

  ArgumentName name;
  Footprint footprint;
  size_t alignment = 1;
  Device device;
  std::optional<DType> dtype;  // Where it is a run-time value.
  bool written = false;
  InPlace in_place = InPlace::kRefused;
  bool is_quantized = false;  // Then it is only a shape, and its memory is in other Arguments.
};

inline constexpr int kMaxCpuThreads = 4096;

void check_pointers_and_overlap(const char* op, Device device, std::span<const Argument> arguments);

/// Each argument is on the stream's device, and no output overlaps itself or another argument.
template <AnyStream Stream>
void check_memory(const char* op, Stream stream, std::span<const Argument> arguments) {
  if constexpr (std::same_as<Stream, CpuStream>) {
    // OpenMP ends the process if it can't start a thread.
    if (stream.threads < 0 || stream.threads > kMaxCpuThreads)
      refuse(op, "the stream's threads must be from 0 to ", kMaxCpuThreads, ", but is ", stream.threads);
  }
  check_pointers_and_overlap(op, stream.device(), arguments);
  for (const Argument& argument : arguments) {
    if (!argument.is_empty() && !can_reach(stream, argument.footprint.data)) {
      refuse(op, argument.name, " is said to be on ", stream.device(), ", but its pointer ",
             argument.footprint.data, " is not memory of that device");
    }
  }
}

void check_scratch(const char* op, const Scratch& scratch, size_t bytes);

/// The view was given and has one of these dtypes.
void check_dtype(const char* op, const Argument& view, std::span<const DType> dtypes);
void check_dtype(const char* op, const char* name, const ConstAnyView& view,
                 std::initializer_list<DType> dtypes);

/// The view was given and has this shape and one of these dtypes.
void check_view(const char* op, const char* name, const ConstAnyView& view, const Dims& shape,
                std::initializer_list<DType> dtypes);

/// `meaning` spells out the dimensions, as in "[tokens, experts]".
void check_rank(const char* op, const char* name, const ConstAnyView& view, int rank, const char* meaning);

/// The values that are allowed. They are all finite.
struct Range {
  int64_t least;
  std::optional<int64_t> most{};
  std::optional<int64_t> also{};
};

/// Refuses an f32, i32 or i64 outside the range, where the host can see it. On a GPU that would take a
/// synchronisation, so kernels give NaN or -1 instead.
void check_values(const char* op, const char* name, const ConstAnyView& view, const Range& range);

/// The layout of one value for each row of `shape`, given as [...] or [..., 1], as [..., 1].
Layout as_column(const char* op, const char* rows_name, const Dims& shape, const char* name,
                 const Layout& layout);

/// The element types that an argument may have, for picking its kernel.
template <class... Types>
struct DTypeSet {
  /// Calls `function(T{})` for the T that a checked dtype stands for.
  template <class Function>
  static void dispatch(DType dtype, const Function& function) {
    ((dtype == kDTypeOf<Types> ? function(Types{}) : void()), ...);
  }
};

}  // namespace lanefuse::detail
