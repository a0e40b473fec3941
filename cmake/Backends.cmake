# Turns LANEFUSE_BACKEND into lanefuse_HAS_CPU and lanefuse_HAS_CUDA, and enables CUDA if it is wanted.

if(NOT LANEFUSE_BACKEND MATCHES "^(auto|cpu|cuda|both)$")
  message(FATAL_ERROR "LANEFUSE_BACKEND must be auto, cpu, cuda or both, but is '${LANEFUSE_BACKEND}'")
endif()

set(lanefuse_OLDEST_NVCC 12.4 CACHE INTERNAL "")

# Sets `problem` to why there is no nvcc to build with, or to nothing. enable_language() can't be taken back, and may
# fail with an old nvcc, so this comes first.
function(_lanefuse_check_nvcc problem)
  set(named "${CMAKE_CUDA_COMPILER}")
  include(CheckLanguage)
  check_language(CUDA)
  set(text "")
  if(NOT CMAKE_CUDA_COMPILER)
    set(text "no working nvcc was found")
  else()
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version OUTPUT_VARIABLE banner ERROR_QUIET)
    if(NOT banner MATCHES "release ([0-9]+\\.[0-9]+)")
      set(text "${CMAKE_CUDA_COMPILER} is not nvcc")
    elseif(CMAKE_MATCH_1 VERSION_LESS lanefuse_OLDEST_NVCC)
      set(text "${CMAKE_CUDA_COMPILER} is ${CMAKE_MATCH_1}")
    endif()
  endif()
  if(text AND NOT named)
    unset(CMAKE_CUDA_COMPILER CACHE)  # Look again next time.
  endif()
  set(${problem} "${text}" PARENT_SCOPE)
endfunction()

set(with_cpu ON)
set(with_cuda OFF)
if(LANEFUSE_BACKEND STREQUAL "cuda")
  set(with_cpu OFF)
endif()
if(NOT LANEFUSE_BACKEND STREQUAL "cpu")
  _lanefuse_check_nvcc(problem)
  set(reason "needs nvcc ${lanefuse_OLDEST_NVCC} or newer, but ${problem}.")
  if(NOT problem)
    set(with_cuda ON)
  elseif(NOT LANEFUSE_BACKEND STREQUAL "auto")
    message(FATAL_ERROR "LANEFUSE_BACKEND=${LANEFUSE_BACKEND} ${reason} Install the CUDA Toolkit and put its nvcc "
                        "on the PATH, or set LANEFUSE_BACKEND=cpu.")
  else()
    # Someone who has an nvcc expects the GPU to work.
    find_program(any_nvcc nvcc NO_CACHE)
    if(any_nvcc OR NOT problem MATCHES "^no ")
      message(WARNING "lanefuse: building for the CPU only. The CUDA backend ${reason}")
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
