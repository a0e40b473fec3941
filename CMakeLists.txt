cmake_minimum_required(VERSION 3.25)
project(lanefuse VERSION 0.1.0 LANGUAGES CXX DESCRIPTION "Write a kernel once; run it on CUDA and on CPU SIMD lanes")

set(LANEFUSE_BACKEND auto CACHE STRING "auto, cpu, cuda or both; auto is both if a recent nvcc is found, else cpu")
set_property(CACHE LANEFUSE_BACKEND PROPERTY STRINGS auto cpu cuda both)
option(LANEFUSE_PORTABLE "Build the shipped ops for each CPU ISA, and choose at run time" OFF)
option(LANEFUSE_CHECKED "Check each access that CPU code makes through a view" OFF)
option(LANEFUSE_PYTHON "Build the Python package; it needs nanobind" OFF)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests and benchmarks" ON)
  option(LANEFUSE_TESTS_ONLY "Leave out the benchmarks, and the tests of full-size workloads, compiler messages and installing" OFF)
  option(LANEFUSE_DRAFT_TEST_KERNELS "Barely optimise the tests' own kernels, and only check their CUDA code for errors" OFF)
  option(LANEFUSE_DRAFT_OPS "Compile the shipped ops' CUDA kernels just far enough for the tests that need no GPU" OFF)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  endif()
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>")
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(GNUInstallDirs)
include(cmake/Backends.cmake)
include(cmake/Dependencies.cmake)
include(cmake/LanefuseKernels.cmake)
include(cmake/ShippedOps.cmake)

# A parent project with no build type gets a Release lanefuse. Its own flags come later, so they win.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(PREPEND CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_RELEASE} ")
  string(PREPEND CMAKE_CUDA_FLAGS "-Xcompiler=-O3 -DNDEBUG ")
endif()

# Headers are <lanefuse/...> in the build tree too.
set(public_headers core backends ops python kernel.h gemm_kernel.h)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/include/lanefuse")
foreach(entry IN LISTS public_headers)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${entry}" "${PROJECT_BINARY_DIR}/include/lanefuse/${entry}" SYMBOLIC)
endforeach()

# Everything but the shipped ops.
add_library(lanefuse_base STATIC
  backends/cpu/runtime/memory.cpp
  core/data/bounds.cpp
  core/data/checks.cpp
  core/data/dtype.cpp
  core/data/layout.cpp
  core/data/overlap.cpp
  core/data/stream.cpp
  core/execution_model/call/plan_cache.cpp
  core/execution_model/call/spec_check.cpp
  core/execution_model/operations/sampled_read.cpp
  core/execution_model/launch/operand_checks.cpp
  core/fork_safe_mutex.cpp
  core/testing/trial.cpp
  generated/scratch_bytes.cpp
  generated/specs.cpp
  ops/quant/weight.cpp)
target_compile_features(lanefuse_base PUBLIC cxx_std_20)
target_include_directories(lanefuse_base PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>" "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/generated/include>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_compile_definitions(lanefuse_base PUBLIC
  LANEFUSE_HAS_CPU=$<BOOL:${lanefuse_HAS_CPU}> LANEFUSE_HAS_CUDA=$<BOOL:${lanefuse_HAS_CUDA}>)
if(LANEFUSE_CHECKED)
  target_compile_definitions(lanefuse_base PUBLIC LANEFUSE_CHECKED)
endif()

# Links, so that the rest of a library's prefix stays off the include path.
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/third_party")
target_include_directories(lanefuse_base SYSTEM PUBLIC
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/third_party>"
  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/lanefuse/third_party>")
macro(_lanefuse_add_third_party directory)
  get_filename_component(name "${directory}" NAME)
  file(CREATE_LINK "${directory}" "${PROJECT_BINARY_DIR}/third_party/${name}" SYMBOLIC)
  list(APPEND third_party_headers "${directory}")
endmacro()

if(lanefuse_HAS_CPU)
  _lanefuse_find_highway(highway_include_dir)
  target_sources(lanefuse_base PRIVATE backends/cpu/runtime/arena.cpp backends/cpu/runtime/threads.cpp)
  _lanefuse_use_openmp(lanefuse_base)
  _lanefuse_add_third_party("${highway_include_dir}/hwy")
  if(CMAKE_SYSTEM_NAME STREQUAL Linux AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_sources(lanefuse_base PRIVATE backends/cpu/gemm/amx.cpp)
  endif()
  if(NOT LANEFUSE_PORTABLE)
    _lanefuse_add_cpu_kernel(lanefuse_base "${PROJECT_SOURCE_DIR}/backends/cpu/runtime/isa_native.cpp" "${LANEFUSE_CPU_ARCH}")
  endif()
endif()
if(lanefuse_HAS_CUDA)
  find_package(CUDAToolkit ${lanefuse_OLDEST_NVCC} REQUIRED)
  target_sources(lanefuse_base PRIVATE backends/cuda/runtime/device_scope.cpp backends/cuda/runtime/runtime.cpp)
  string(FIND "${CMAKE_CUDA_ARCHITECTURES}" 90a place_of_90a)
  set_property(SOURCE backends/cuda/runtime/runtime.cpp PROPERTY COMPILE_DEFINITIONS
               "LANEFUSE_DETAIL_HAS_90A=$<IF:$<EQUAL:${place_of_90a},-1>,false,true>")
  target_link_libraries(lanefuse_base PUBLIC CUDA::cudart_static)
  _lanefuse_find_cutlass(cutlass_include_dir)
  _lanefuse_add_third_party("${cutlass_include_dir}/cute")
  _lanefuse_add_third_party("${cutlass_include_dir}/cutlass")
endif()

# Drafts are PTX alone, with unoptimised host code.
macro(_lanefuse_compile_drafts_if option level)
  if(${option} AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.0)
    string(REGEX REPLACE " --Ofast-compile=[a-z]+" "" CMAKE_CUDA_FLAGS "${CMAKE_CUDA_FLAGS}")
    string(APPEND CMAKE_CUDA_FLAGS " --Ofast-compile=${level}")
    set(CMAKE_CUDA_FLAGS_RELEASE -DNDEBUG)
    list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^([0-9]+a?).*" "\\1-virtual")
  endif()
endmacro()

_lanefuse_compile_drafts_if(LANEFUSE_DRAFT_OPS mid)  # The quickest level that shows a kernel's accesses.
_lanefuse_add_shipped_library()
include(generated/shipped_ops.cmake)
add_library(lanefuse::lanefuse ALIAS lanefuse)

include(cmake/Install.cmake)
if(LANEFUSE_PYTHON)
  add_subdirectory(python)
endif()

if(PROJECT_IS_TOP_LEVEL)
  if(BUILD_TESTING)
    enable_testing()
  endif()
  block()  # Or the flags would reach the targets above too.
    set(optimised_cuda_flags "${CMAKE_CUDA_FLAGS}")
    _lanefuse_compile_drafts_if(LANEFUSE_DRAFT_TEST_KERNELS "max -fdevice-syntax-only")
    if(LANEFUSE_DRAFT_TEST_KERNELS)
      set(CMAKE_CXX_FLAGS_RELEASE "-O1 -DNDEBUG -DLANEFUSE_DETAIL_DRAFT_KERNELS")
    endif()
    if(BUILD_TESTING)
      add_subdirectory(tests)
    endif()
    if(NOT LANEFUSE_TESTS_ONLY)
      add_subdirectory(fixtures)
      add_subdirectory(bench)
    endif()
  endblock()
endif()
