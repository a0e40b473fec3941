#pragma once

// Highway, set up for one target and for use without its library.

// Without this, -march=haswell and x86-64-v3 silently select SSSE3, since they don't promise AES.
#ifndef HWY_DISABLE_PCLMUL_AES
#define HWY_DISABLE_PCLMUL_AES
#endif
// SVE vectors can't be struct members.
#if defined(__aarch64__) && !defined(HWY_DISABLED_TARGETS)
#define HWY_DISABLED_TARGETS HWY_ALL_SVE
#endif
// Its debug assertions are all that would need linking.
#ifndef HWY_IS_DEBUG_BUILD
#define HWY_IS_DEBUG_BUILD 0
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

// Named after the target, so that kernels for two ISAs can share a program.
namespace lanefuse::detail::cpu::inline HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

static_assert(HWY_MAJOR > 1 || HWY_MINOR >= 2, "lanefuse: Highway 1.2 or newer is needed");

#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
inline constexpr const char* kIsaName = "avx512";
static_assert(HWY_MAX_BYTES == 64, "lanefuse: Highway did not select AVX-512 for these compiler flags");
#elif defined(__AVX2__)
inline constexpr const char* kIsaName = "avx2";
static_assert(HWY_TARGET == HWY_AVX2,
              "lanefuse: Highway did not select AVX2; it needs FMA, F16C and BMI2 too");
#elif defined(__aarch64__)
inline constexpr const char* kIsaName = "neon";
static_assert((HWY_TARGET & HWY_ALL_NEON) != 0,
              "lanefuse: Highway did not select NEON for these compiler flags");
#else
inline constexpr const char* kIsaName = "sse4";
static_assert(HWY_TARGET == HWY_SSE4, "lanefuse: CPU kernels need at least SSE4 (-march=x86-64-v2) or NEON");
#endif

/// SSE4 has neither a fused multiply-add nor fp16 conversions.
inline constexpr bool kIsSse4 = HWY_TARGET == HWY_SSE4;

}  // namespace lanefuse::detail::cpu::inline HWY_NAMESPACE
