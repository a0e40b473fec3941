#pragma once

#include <lanefuse/backends/cuda/runtime/launch.h>
#include <lanefuse/core/execution_model/operations/operands.h>

// Replaces plain views by Pitched ones on the host, so that a kernel holds no code for any other case.

namespace lanefuse::detail {

template <class T>
struct Pitched {
  T* data;
  int32_t row_bytes;
  int32_t plane_bytes;
  Extent size;

  [[nodiscard]] LF_FN Extent extent() const { return size; }
  [[nodiscard]] LF_DEVICE T* address(Position at) const {
    void* start = const_cast<std::remove_const_t<T>*>(
        stepped(stepped(data, at.y, row_bytes), at.z, plane_bytes) + at.x);
    asm("" : "+l"(start));  // Or nvcc finds the window's start again for each pack.
    __builtin_assume(__isGlobal(start));
    return static_cast<T*>(start);
  }

 private:
  /// One instruction, where nvcc would take five.
  static LF_DEVICE T* stepped(T* from, int64_t steps, int32_t bytes) {
    void* to = nullptr;  // As a T*, the next lines break nvcc 13.0.
    asm("mad.wide.s32 %0, %1, %2, %3;" : "=l"(to) : "r"(static_cast<int32_t>(steps)), "r"(bytes), "l"(from));
    __builtin_assume(__isGlobal(to));
    return static_cast<T*>(to);
  }
};

template <class T>
struct MemoryTraits<Pitched<T>> {
  static constexpr bool kReads = std::is_const_v<T>;
  static constexpr bool kWrites = !kReads;
  using Value = std::remove_const_t<T>;
};

template <class T>
inline constexpr bool kIsPitched<Pitched<T>> = true;

template <Direct Op>
inline constexpr auto kUnitBytes = static_cast<int64_t>(sizeof(ChannelOf<ValueOf<Op>>));

template <Direct Op>
bool has_small_pitches(const Op& op) {
  const Layout& layout = layout_of(op.contiguous_data());
  const Pitches pitches = layout.pitches();
  return layout.has_plane_pitch() && pitches.x == layout.channels() &&
         std::in_range<int32_t>(pitches.y * kUnitBytes<Op>) &&
         std::in_range<int32_t>(pitches.z * kUnitBytes<Op>) && std::in_range<int32_t>(layout.extent().rows());
}

template <class Simd, Direct Op>
bool has_aligned_rows(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = layout_of(view).pitches();
  return Simd::is_aligned(view.data()) && Simd::is_aligned(advanced(view.data(), pitches.y)) &&
         Simd::is_aligned(advanced(view.data(), pitches.z));
}

template <Direct Op>
Pitched<Pointee<Op>> pitched(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = layout_of(view).pitches();
  return {view.data(), static_cast<int32_t>(pitches.y * kUnitBytes<Op>),
          static_cast<int32_t>(pitches.z * kUnitBytes<Op>), view.extent()};
}

/// Lowering leaves nothing about this operand's packs for the kernel to find out.
template <class Operand>
concept LowersFully = Direct<Unmarked<Operand>> || kIsPerRow<Operand> || Expands<Unmarked<Operand>> ||
                      !(Accesses<Unmarked<Operand>> || HasSteps<Operand>);

/// Once lowered, it never stands in the way of whole packs.
template <class Operand>
concept AlwaysWide = LowersFully<Operand> || !(HasSteps<Operand> || ThreadFusionCapable<Unmarked<Operand>>);

/// Whether lowered() may be used with these primitives.
template <class Simd, class Operand>
bool can_lower(const Operand& operand) {
  if constexpr (!Direct<Unmarked<Operand>>) {
    return true;
  } else if constexpr (kIsPerRow<Operand>) {
    return has_small_pitches(operand.op);
  } else {
    return !is_present(operand) ||
           (has_small_pitches(unmarked(operand)) && has_aligned_rows<Simd>(unmarked(operand)));
  }
}

template <class Operand>
inline constexpr bool kIsReadAlongRows =
    MemoryTraits<Unmarked<Operand>>::kReads && !kIsPerRow<Operand> && !kIsTable<Operand>;

/// Whether a lowered operand moves other memory for each row, as a weight does not.
template <class Operand>
bool has_rows_of_its_own(const Operand& operand) {
  if constexpr (kIsPitched<Unmarked<Operand>> && !kIsPerRow<Operand>) {
    return is_present(operand) && unmarked(operand).row_bytes != 0;
  } else {
    return Accesses<Operand> && !Repeats<Operand>;
  }
}

/// The operand with its view replaced by a Pitched.
template <class Operand>
auto lowered(const Operand& operand) {
  if constexpr (!Direct<Unmarked<Operand>>) {
    return operand;
  } else if constexpr (kIsPerRow<Operand>) {
    return PerRow{pitched(operand.op)};
  } else if constexpr (kIsTables<Operand>) {
    return Tables{pitched(operand.op)};
  } else if constexpr (kIsTable<Operand>) {
    return Table{pitched(operand.op)};
  } else if constexpr (kIsOptional<Operand>) {
    return Optional{pitched(operand.op), operand.present};
  } else {
    return pitched(operand);
  }
}

}  // namespace lanefuse::detail
