#pragma once

/// Marks a function that kernels call, on any backend. Unoptimised host builds keep the call, so that a
/// debugger can step into it.
#if defined(__CUDACC__)
#define LF_FN __host__ __device__ __forceinline__
#elif defined(__OPTIMIZE__)
#define LF_FN __attribute__((always_inline)) inline
#else
#define LF_FN inline
#endif

// LF_FN for a lambda. GCC would leave one with a large frame out of line, and its captures in memory.
#if defined(__OPTIMIZE__) && !defined(__CUDACC__)
#define LANEFUSE_DETAIL_INLINE __attribute__((always_inline))
#else
#define LANEFUSE_DETAIL_INLINE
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
