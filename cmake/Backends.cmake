# Turns LANEFUSE_BACKEND into lanefuse_HAS_CPU and lanefuse_HAS_CUDA, and enables CUDA if it is wanted.

if(NOT LANEFUSE_BACKEND MATCHES "^(auto|cpu|cuda|both)$")
  message(FATAL_ERROR "LANEFUSE_BACKEND must be auto, cpu, cuda or both, but is '${LANEFUSE_BACKEND}'")
endif()

set(with_cpu ON)
set(with_cuda OFF)
if(LANEFUSE_BACKEND STREQUAL "cuda")
  set(with_cpu OFF)
endif()
if(NOT LANEFUSE_BACKEND STREQUAL "cpu")
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(with_cuda ON)
  else()
    unset(CMAKE_CUDA_COMPILER CACHE)  # Look again next time.
    if(NOT LANEFUSE_BACKEND STREQUAL "auto")
      message(FATAL_ERROR "LANEFUSE_BACKEND=${LANEFUSE_BACKEND} needs nvcc. Install the CUDA Toolkit and put nvcc "
                          "on the PATH, or set LANEFUSE_BACKEND=cpu.")
    endif()
  endif()
endif()

if(with_cuda)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # Hopper's own GEMM instructions need 90a, whose code no later GPU runs; those get the PTX of 80.
    set(CMAKE_CUDA_ARCHITECTURES "80;90a-real" CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_ARCHITECTURES MATCHES "(^|;)90(-real)?(;|$)" AND NOT CMAKE_CUDA_ARCHITECTURES MATCHES "90a")
    message(WARNING "lanefuse: CMAKE_CUDA_ARCHITECTURES has 90 but not 90a, so large GEMMs will be slow on Hopper")
  endif()
endif()

# In the cache, so that lanefuse_add_kernels() sees them from a parent project too.
set(lanefuse_HAS_CPU ${with_cpu} CACHE INTERNAL "")
set(lanefuse_HAS_CUDA ${with_cuda} CACHE INTERNAL "")
set(lanefuse_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}" CACHE INTERNAL "")
message(STATUS "lanefuse: CPU backend ${with_cpu}, CUDA backend ${with_cuda}")
