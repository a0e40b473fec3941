#pragma once

// Unoptimised host builds keep their calls, so that a debugger can step into them. Drafts leave inlining to
// the compiler, which then takes a fraction of the time.
#if defined(__OPTIMIZE__) && !defined(__CUDACC__) && !defined(LANEFUSE_DETAIL_DRAFT_KERNELS)
// LF_FN for a lambda. GCC would leave one with a large frame out of line, and its captures in memory.
#define LANEFUSE_DETAIL_INLINE __attribute__((always_inline))
// For the root of a CPU kernel.
#define LANEFUSE_DETAIL_FLATTEN __attribute__((flatten))
#else
#define LANEFUSE_DETAIL_INLINE
#define LANEFUSE_DETAIL_FLATTEN
#endif

/// Marks a function that kernels call, on any backend.
#ifdef __CUDACC__
#define LF_FN __host__ __device__ __forceinline__
#else
#define LF_FN LANEFUSE_DETAIL_INLINE inline
#endif

// Before a loop whose body is too large to repeat.
#ifdef __CUDA_ARCH__
#define LANEFUSE_DETAIL_ROLLED _Pragma("unroll 1")
#elif defined(__CUDACC__)
#define LANEFUSE_DETAIL_ROLLED
#else
#define LANEFUSE_DETAIL_ROLLED _Pragma("GCC unroll 1")
#endif

// For the library's rare paths, which would bloat every kernel if they were inlined.
#ifdef __CUDACC_RDC__  // A function that is compiled apart may take more registers than its kernel has.
#define LANEFUSE_DETAIL_RARE_FN LF_FN
#elif defined(__CUDACC__)
#define LANEFUSE_DETAIL_RARE_FN __host__ __device__ __noinline__
#else
#define LANEFUSE_DETAIL_RARE_FN __attribute__((noinline))
#endif
