#pragma once

#include <lanefuse/core/execution_model/operands.h>

// Replaces plain views by Pitched ones on the host, for a backend that has separate kernels for whole packs.

namespace lanefuse::detail {

template <Direct Op>
bool has_small_pitches(const Op& op) {
  const Layout& layout = op.contiguous_data().layout();
  const Pitches pitches = layout.pitches();
  return layout.has_plane_pitch() && pitches.x == layout.channels() && std::in_range<int32_t>(pitches.y) &&
         std::in_range<int32_t>(pitches.z);
}

template <class Simd, Direct Op>
bool has_aligned_rows(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = view.layout().pitches();
  return Simd::is_aligned(view.data()) && Simd::is_aligned(advanced(view.data(), pitches.y)) &&
         Simd::is_aligned(advanced(view.data(), pitches.z));
}

template <Direct Op>
Pitched<Pointee<Op>> pitched(const Op& op) {
  const auto& view = op.contiguous_data();
  const Pitches pitches = view.layout().pitches();
  return {view.data(), static_cast<int32_t>(pitches.y), static_cast<int32_t>(pitches.z), view.extent()};
}

/// Lowering leaves nothing about this operand for the kernel to find out.
template <class Operand>
concept LowersFully = Direct<Unmarked<Operand>> || !(Accesses<Unmarked<Operand>> || HasSteps<Operand>);

/// Once lowered, it never stands in the way of whole packs.
template <class Operand>
concept AlwaysWide = LowersFully<Operand> || !(HasSteps<Operand> || ThreadFusionCapable<Unmarked<Operand>>);

/// Whether lowered() may be used, given that rows are whole packs long.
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

/// The operand with its view replaced by a Pitched.
template <class Operand>
auto lowered(const Operand& operand) {
  if constexpr (!Direct<Unmarked<Operand>>) {
    return operand;
  } else if constexpr (kIsPerRow<Operand>) {
    return PerRow{pitched(operand.op)};
  } else if constexpr (kIsTable<Operand>) {
    return Table{pitched(operand.op)};
  } else if constexpr (kIsOptional<Operand>) {
    return Optional{pitched(operand.op), operand.present};
  } else {
    return pitched(operand);
  }
}

}  // namespace lanefuse::detail
