#pragma once

#include <algorithm>
#include <array>
#include <tuple>

#include <lanefuse/core/data/checks.h>
#include <lanefuse/core/execution_model/operands.h>

// What a pattern learns from its operands on the host, and checks, before it hands them to a backend.

namespace lanefuse {

/// The views that a Read or Write touches, as a tuple, so that patterns can check their device and overlap.
/// An Operation without `contiguous_data` lists them in an optional `views()`.
template <class Op>
auto views_of(const Op& op) {
  if constexpr (requires { op.views(); }) {
    return op.views();
  } else if constexpr (detail::HasContiguousData<Op>) {
    return std::make_tuple(op.contiguous_data());
  } else {
    return std::tuple<>();
  }
}

namespace detail {

/// Each backend specialises this for its stream, with the static functions rows, scan and partition.
template <class Stream>
struct Backend {
  static_assert(
      kNever<Stream>,
      "lanefuse: this file is not being compiled for that stream's backend; include <lanefuse/kernel.h>, "
      "take a lanefuse::Stream and list the file in lanefuse_add_kernels()");
};

struct Workload {
  Extent extent;
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  bool in_place = false;
};

enum class Role : uint8_t { kNone, kFullRows, kPerRow, kTable };

/// An operand without its type.
struct OperandSummary {
  Role role = Role::kNone;
  bool writes = false;
  Extent extent;
  int64_t element_size = 0;
  const Argument* view = nullptr;  // Set for a Direct Operation.
};

/// Finds the extent to run over, and refuses operands that don't fit it.
Workload check_extents(const char* pattern, std::span<const OperandSummary> operands);

template <class Operand, class Views>
OperandSummary summarize(const Operand& operand, const Views& views, int number, Argument*& next_argument) {
  using Op = Unmarked<Operand>;
  if constexpr (Accesses<Op>) {
    const Role role = kIsPerRow<Operand> ? Role::kPerRow : kIsTable<Operand> ? Role::kTable : Role::kFullRows;
    // Only a plain access is sure to read and write an element from the same thread.
    const InPlace in_place = Direct<Op> && role == Role::kFullRows ? InPlace::kAllowed : InPlace::kRefused;
    const Argument* const first = next_argument;
    const auto add = [&](const auto& view) {
      *next_argument = Argument({"operand", number}, view, in_place);
      next_argument->written = next_argument->written && MemoryTraits<Op>::kWrites;
      ++next_argument;
    };
    std::apply([&](const auto&... view) { (add(view), ...); }, views);
    return {role, MemoryTraits<Op>::kWrites, extent_of(unmarked(operand)), sizeof(ValueOf<Op>),
            Direct<Op> ? first : nullptr};
  } else {
    return {};
  }
}

/// Checks the operands' memory and that of `scratch`, and passes their summaries to `finish`.
template <AnyStream Stream, class Finish, class... Operands>
auto inspect(const char* pattern, Stream stream, const Scratch& scratch, const Finish& finish,
             const Operands&... operands) {
  const auto with_views = [&](const auto&... views) {
    std::array<Argument, (std::tuple_size_v<std::remove_cvref_t<decltype(views)>> + ... + 1)> arguments;
    arguments.back() = Argument({"scratch"}, scratch);
    Argument* next_argument = arguments.data();
    int number = 0;
    const std::array summaries{summarize(operands, views, ++number, next_argument)...};
    check_memory(pattern, stream, std::span<const Argument>(arguments));
    return finish(std::span<const OperandSummary>(summaries));
  };
  return with_views(views_of(unmarked(operands))...);
}

template <AnyStream Stream, class... Operands>
Workload checked_workload(const char* pattern, Stream stream, const Scratch& scratch,
                          const Operands&... operands) {
  const auto finish = [&](std::span<const OperandSummary> summaries) {
    return check_extents(pattern, summaries);
  };
  return inspect(pattern, stream, scratch, finish, operands...);
}

}  // namespace detail
}  // namespace lanefuse
