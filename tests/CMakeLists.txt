_lanefuse_find_googletest()
include(GoogleTest)

# The tests' own code never wins back the time that more optimising would take. Its inputs must be those that
# were recorded, on a CPU with a fused multiply-add too.
add_library(lanefuse_test_flags INTERFACE)
target_compile_options(lanefuse_test_flags INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:$<$<CONFIG:Release>:-O1>;-ffp-contract=off>")
target_link_libraries(lanefuse_test_flags INTERFACE lanefuse_base GTest::gmock)

set(CMAKE_POSITION_INDEPENDENT_CODE OFF)  # Or a program and the precompiled header would get different flags.
add_library(lanefuse_test_main OBJECT main.cpp)
target_link_libraries(lanefuse_test_main PUBLIC lanefuse_test_flags)
# Parsing these is half the work of compiling a test.
target_precompile_headers(lanefuse_test_main PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/support.h>")
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS "LANEFUSE_RECORDED_BITS=\"${CMAKE_CURRENT_SOURCE_DIR}/recorded_bits.txt\"")

# add_test_program(<name> <source>...) makes lanefuse_<name>_tests, which `./dev test <name>` runs.
function(add_test_program name)
  add_executable(lanefuse_${name}_tests ${ARGN})
  target_link_libraries(lanefuse_${name}_tests PRIVATE lanefuse_test_main)
  if(NOT name MATCHES "^(amx|checked)$")  # Their flags are a kernel file's.
    target_precompile_headers(lanefuse_${name}_tests REUSE_FROM lanefuse_test_main)
  endif()
  gtest_discover_tests(lanefuse_${name}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS ${name})
endfunction()

# The shipped ops: a program for each family, of the files in its folder, and one for tests across families.
get_property(kernels GLOBAL PROPERTY lanefuse_kernels)
get_property(exact_kernels GLOBAL PROPERTY lanefuse_exact_kernels)
list(TRANSFORM kernels REPLACE "/.*" "" OUTPUT_VARIABLE families)
list(REMOVE_DUPLICATES families)
add_test_program(op
  $<$<BOOL:${lanefuse_HAS_CPU}>:ops/cpu_regimes_test.cpp>
  ops/op_object_test.cpp
  ops/rounding_test.cpp
  properties/calls.cpp
  properties/extents_test.cpp
  properties/property_test.cpp
  properties/scene.cpp
  properties/small_stack_test.cpp
  properties/special_values_test.cpp)
add_library(lanefuse_twin_flags INTERFACE)
target_link_libraries(lanefuse_twin_flags INTERFACE lanefuse_test_flags)
target_compile_definitions(lanefuse_twin_flags INTERFACE $<$<COMPILE_LANGUAGE:CXX>:LANEFUSE_DETAIL_DRAFT_KERNELS>)
foreach(family IN LISTS families)
  set(own_kernels ${kernels})
  list(FILTER own_kernels INCLUDE REGEX "^${family}/")
  file(GLOB sources CONFIGURE_DEPENDS ops/${family}/*_test.cpp)
  add_test_program(${family} ${sources})
  _lanefuse_link_kernels(lanefuse_${family}_tests ${own_kernels})
  if(family MATCHES "^(moe|linear)$")  # Their products are linear's, which may quantise its input.
    _lanefuse_link_kernels(lanefuse_${family}_tests linear/linear quant/quantize_fp8 quant/dequantize)
  endif()

  # Each op without a GEMM again, with thread fusion off. One backend is enough, since CUDA's bits are compared with
  # the CPU's.
  foreach(kernel IN LISTS own_kernels)
    if(kernel IN_LIST exact_kernels)
      _lanefuse_generate_for_ops("${CMAKE_CURRENT_SOURCE_DIR}/unfused.cpp.in" ${kernel} unfused)
      cmake_path(GET source STEM twin)
      add_library(lanefuse_${twin} OBJECT)
      target_link_libraries(lanefuse_${twin} PRIVATE lanefuse_twin_flags)
      if(lanefuse_HAS_CPU)
        _lanefuse_add_cpu_kernel(lanefuse_${twin} "${source}" "${LANEFUSE_CPU_ARCH}")
        _lanefuse_share_kernel_header(lanefuse_${twin} twins "${LANEFUSE_CPU_ARCH}" lanefuse_twin_flags)
      else()
        _lanefuse_add_cuda_kernel(lanefuse_${twin} "${source}")
      endif()
      target_link_libraries(lanefuse_${family}_tests PRIVATE lanefuse_${twin})
      target_link_libraries(lanefuse_op_tests PRIVATE lanefuse_${twin})
    endif()
  endforeach()
endforeach()
target_link_libraries(lanefuse_op_tests PRIVATE lanefuse)

if(NOT LANEFUSE_TESTS_ONLY)
  add_test_program(workload ops/workload_test.cpp)
  target_link_libraries(lanefuse_workload_tests PRIVATE lanefuse_fixtures lanefuse)
endif()

add_library(lanefuse_pattern_kernels STATIC)
lanefuse_add_kernels(lanefuse_pattern_kernels SOURCES
  patterns/attention_kernels.cpp
  patterns/chain_kernels.cpp
  patterns/columns_kernels.cpp
  patterns/gemm_kernels.cpp
  patterns/language_kernels.cpp
  patterns/math_kernels.cpp
  patterns/row_kernels.cpp)
add_test_program(pattern
  patterns/attention_test.cpp
  patterns/chain_test.cpp
  patterns/columns_test.cpp
  patterns/gemm_test.cpp
  patterns/language_test.cpp
  patterns/math_test.cpp
  patterns/row_test.cpp)
target_link_libraries(lanefuse_pattern_tests PRIVATE lanefuse_pattern_kernels)
if(lanefuse_HAS_CPU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test_program(amx)
  _lanefuse_add_cpu_kernel(lanefuse_amx_tests patterns/amx_test.cpp "${LANEFUSE_CPU_ARCH}")
endif()

set(groups composed elementwise fused image memory)
list(TRANSFORM groups REPLACE ".+" "pipelines/\\0_kernels.cpp" OUTPUT_VARIABLE kernels)
list(TRANSFORM groups REPLACE ".+" "pipelines/\\0_test.cpp" OUTPUT_VARIABLE tests)
add_library(lanefuse_pipeline_kernels STATIC)
lanefuse_add_kernels(lanefuse_pipeline_kernels SOURCES ${kernels})
add_test_program(pipeline ${tests} $<$<BOOL:${lanefuse_HAS_CUDA}>:pipelines/graph_test.cpp>)
target_link_libraries(lanefuse_pipeline_tests PRIVATE lanefuse_pipeline_kernels)

add_test_program(core
  core/host_threads_test.cpp
  core/limits_test.cpp
  core/testing_test.cpp
  core/view_test.cpp
  $<$<BOOL:${lanefuse_HAS_CPU}>:core/cpu_threads_test.cpp>
  $<$<BOOL:${lanefuse_HAS_CUDA}>:core/cuda_stream_test.cpp>)
target_link_libraries(lanefuse_core_tests PRIVATE lanefuse)
if(lanefuse_HAS_CUDA)
  _lanefuse_add_cuda_kernel(lanefuse_core_tests "${CMAKE_CURRENT_SOURCE_DIR}/core/occupy.cu")
endif()

# Checked in any build, since it uses no shipped op.
if(lanefuse_HAS_CPU)
  add_test_program(checked)
  _lanefuse_add_cpu_kernel(lanefuse_checked_tests checked/checked_test.cpp "${LANEFUSE_CPU_ARCH}")
  target_compile_definitions(lanefuse_checked_tests PRIVATE LANEFUSE_CHECKED)
endif()

# The examples, in the build tree.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_subdirectory(../examples/alibi alibi)
add_subdirectory(../examples/nvfp4 nvfp4)
add_subdirectory(../examples/custom_activation custom_activation)
add_subdirectory(../examples/custom_op custom_op)
add_subdirectory(../examples/image_preprocessing image_preprocessing)
add_subdirectory(../examples/mamba mamba)
add_subdirectory(../examples/model_kernels model_kernels)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)
add_test_program(example examples/alibi_test.cpp examples/mamba_test.cpp examples/model_kernels_test.cpp
                 examples/nvfp4_test.cpp)
target_link_libraries(lanefuse_example_tests PRIVATE alibi mamba model_kernels nvfp4)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(LANEFUSE_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
  function(add_pytest name selection)
    add_test(NAME Python.${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
             COMMAND "${Python_EXECUTABLE}" -m pytest -q -p no:cacheprovider -k "${selection}" ${ARGN})
    set_tests_properties(Python.${name} PROPERTIES ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python"
                         SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ (deselected|warnings?))* in ")
  endfunction()
  file(GLOB other_pytests CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" python/test_*.py)
  # Files share a process, since importing torch and transformers takes longer than many of them do.
  function(add_cpu_pytest name)
    list(TRANSFORM ARGN REPLACE ".+" "tests/python/test_\\0.py" OUTPUT_VARIABLE files)
    list(REMOVE_ITEM other_pytests ${files})
    set(other_pytests ${other_pytests} PARENT_SCOPE)
    add_pytest(${name}_cpu "not cuda" ${files})
  endfunction()
  add_cpu_pytest(ops ops rows values memory properties docs manifest matching)
  add_cpu_pytest(user_ops row_op load kernel_cache)
  add_cpu_pytest(gradients gradients)
  add_cpu_pytest(decoder decoder decoder_loading)
  add_cpu_pytest(parallel parallel)
  add_cpu_pytest(process process)
  add_cpu_pytest(torch torch tracers)
  add_pytest(models_cpu "not cuda" ${other_pytests})  # All other files, so that a new one is not forgotten.
  add_pytest(all_cuda cuda)
  add_subdirectory(../examples/torch_op torch_op)
  set_tests_properties(Python.torch_cpu Python.user_ops_cpu PROPERTIES COST 100)  # The longest start first.

  # The docs' C++ samples must compile.
  if(lanefuse_HAS_CPU)
    set(samples "${CMAKE_CURRENT_BINARY_DIR}/doc_samples.cpp")
    file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
    add_custom_command(OUTPUT "${samples}" DEPENDS docs/fill_samples.py docs/samples.cpp.in ${pages}
                       COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/docs/fill_samples.py" "${samples}")
    add_library(lanefuse_doc_samples OBJECT)
    _lanefuse_add_cpu_kernel(lanefuse_doc_samples "${samples}" "${LANEFUSE_CPU_ARCH}")
    target_compile_options(lanefuse_doc_samples PRIVATE -O0 -w)
    target_link_libraries(lanefuse_doc_samples PRIVATE lanefuse_base GTest::gmock)
    target_include_directories(lanefuse_doc_samples PRIVATE $<TARGET_PROPERTY:lanefuse_python,INCLUDE_DIRECTORIES>)
  endif()
endif()

if(lanefuse_isa_modules AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  add_executable(lanefuse_portable_test core/portable_test.cpp)
  target_link_libraries(lanefuse_portable_test PRIVATE lanefuse GTest::gmock_main OpenMP::OpenMP_CXX)
  add_test(NAME Portable.ForkBeforeTheFirstOp COMMAND lanefuse_portable_test --gtest_filter=*Fork*)
  find_program(LANEFUSE_QEMU qemu-x86_64)
  function(add_portable_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "CPU" "ENVIRONMENT")
    if(arg_CPU)
      set(emulator "${LANEFUSE_QEMU}" -cpu ${arg_CPU})
    endif()
    add_test(NAME Portable.${name} COMMAND ${emulator} $<TARGET_FILE:lanefuse_portable_test> --gtest_filter=*Isa)
    set_tests_properties(Portable.${name} PROPERTIES ENVIRONMENT "${arg_ENVIRONMENT}")
    if(arg_CPU AND NOT LANEFUSE_QEMU)
      set_tests_properties(Portable.${name} PROPERTIES DISABLED ON)
    endif()
  endfunction()
  add_portable_test(Nehalem CPU Nehalem ENVIRONMENT EXPECTED_ISA=sse4)
  add_portable_test(Haswell CPU Haswell ENVIRONMENT EXPECTED_ISA=avx2)
  add_portable_test(CapAboveTheCpu CPU Haswell ENVIRONMENT EXPECTED_ISA=avx2 LANEFUSE_CPU_ISA=avx512)
  add_portable_test(CapBelowTheCpu ENVIRONMENT EXPECTED_ISA=sse4 LANEFUSE_CPU_ISA=sse4)
  add_portable_test(UnknownCap ENVIRONMENT EXPECTED_ISA=sse4 LANEFUSE_CPU_ISA=mmx)
  set_tests_properties(Portable.UnknownCap PROPERTIES PASS_REGULAR_EXPRESSION "must be sse4, avx2 or avx512, but is")

  # The shipped ops choose their ISA, and the other programs' kernels have LANEFUSE_CPU_ARCH.
  function(add_emulated_tests cpu program filter)
    foreach(shard RANGE 3)
      set(name Portable.${cpu}_${program}_${shard})
      add_test(NAME ${name} COMMAND "${LANEFUSE_QEMU}" -cpu ${cpu} $<TARGET_FILE:lanefuse_${program}_tests> --gtest_filter=${filter})
      set_tests_properties(${name} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}" TIMEOUT 7200)
    endforeach()
  endfunction()
  if(LANEFUSE_QEMU AND LANEFUSE_CPU_ARCH STREQUAL "x86-64-v2")
    # qemu gets a gather wrong whose indices are in ymm4 (its issue 2474), so the one op that gathers runs on this CPU.
    foreach(program op ${families})
      add_emulated_tests(Haswell ${program} *_cpu-*Crop*)
    endforeach()
    foreach(program op image)
      add_test(NAME Portable.CropsWithAvx2_${program} COMMAND lanefuse_${program}_tests --gtest_filter=*Crop*_cpu)
      set_tests_properties(Portable.CropsWithAvx2_${program} PROPERTIES ENVIRONMENT LANEFUSE_CPU_ISA=avx2)
    endforeach()
    foreach(program op ${families} pattern pipeline core)
      add_emulated_tests(Nehalem ${program} *_cpu)
    endforeach()
  endif()
endif()

if(NOT LANEFUSE_TESTS_ONLY)
  add_subdirectory(build_checks)
endif()
