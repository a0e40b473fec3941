#pragma once

#include <lanefuse/backends/cpu/gemm/fma_unit.h>
#include <lanefuse/backends/cpu/gemm/tensor_core_unit.h>

#ifdef LANEFUSE_DETAIL_MAY_HAVE_PAIRS
#include <lanefuse/backends/cpu/gemm/pair_unit.h>
#endif

#if defined(__linux__) && defined(__AVX512BW__)
#define LANEFUSE_DETAIL_MAY_HAVE_AMX
#include <lanefuse/backends/cpu/gemm/amx_unit.h>
#endif

namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

/// Calls `visit(std::type_identity<Unit>)` with the Unit that multiplies T on this stream and machine.
template <class T, class Otherwise>
void with_unit(CpuStream stream, const auto& visit) {
  if (stream.matching != Matching::kNone) {
    if constexpr (!HalfFloat<T>) {  // It uses no tensor core.
      return visit(std::type_identity<FmaUnit<true>>{});
    } else if (stream.matching == Matching::kAmpere) {
      return visit(std::type_identity<TensorCoreUnit<kAmpereCore>>{});
    } else {
      return visit(std::type_identity<TensorCoreUnit<kHopperCore>>{});
    }
  }
#ifdef LANEFUSE_DETAIL_MAY_HAVE_AMX
  if constexpr (std::same_as<T, bf16>) {
    if (has_amx()) return visit(std::type_identity<AmxUnit<>>{});
  }
#endif
  visit(std::type_identity<Otherwise>{});
}

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
