# Tests of what the compilers make of the library. None needs a GPU.

# Only the examples may be drafts. The other tests here look at optimised code.
set(example_cuda_flags "${CMAKE_CUDA_FLAGS}")
set(CMAKE_CUDA_FLAGS "${optimised_cuda_flags}")

set(includes "-I${PROJECT_BINARY_DIR}/include" "-I${PROJECT_SOURCE_DIR}/generated/include")

function(add_script_test name script)
  add_test(NAME ${name} COMMAND "${CMAKE_COMMAND}" ${ARGN} -P "${CMAKE_CURRENT_SOURCE_DIR}/${script}.cmake")
endfunction()

# Wrong kernels fail with one plain message.
set(wrong_kernels "${CMAKE_CURRENT_SOURCE_DIR}/wrong_kernels.cpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${wrong_kernels}")
add_library(lanefuse_right_kernels OBJECT)
lanefuse_add_kernels(lanefuse_right_kernels SOURCES "${wrong_kernels}" many_operands.cpp)

function(add_one_error_test name case)
  list(APPEND ARGN -std=c++20 -DLANEFUSE_DETAIL_KERNEL_FILE ${includes})
  list(JOIN ARGN "$<SEMICOLON>" command)
  add_script_test(WrongKernel.${name} expect_one_error "-DCOMPILE=${command}" -DCASE=${case} "-DSOURCE=${wrong_kernels}")
endfunction()

if(lanefuse_HAS_CPU)
  file(STRINGS "${wrong_kernels}" cases REGEX "if defined")
  list(TRANSFORM cases REPLACE ".*defined\\(([A-Za-z]+)\\).*" "\\1")
  if(CMAKE_OSX_SYSROOT)
    set(sysroot -isysroot "${CMAKE_OSX_SYSROOT}")
  endif()
  foreach(case IN LISTS cases)
    add_one_error_test(${case}_cpu ${case} "${CMAKE_CXX_COMPILER}" -fsyntax-only -march=${LANEFUSE_CPU_ARCH}
                       -isystem "${PROJECT_BINARY_DIR}/third_party" ${sysroot})
  endforeach()
endif()

if(lanefuse_HAS_CUDA)
  foreach(case SilentNarrowing PlainExec NoWrite StdFunctionOfARow NoLoadInArithmetic TooFewOperands)
    add_one_error_test(${case}_nvcc ${case} "${CMAKE_CUDA_COMPILER}" -x cu -arch=sm_80 --expt-relaxed-constexpr -ptx -o /dev/null)
  endforeach()

  add_test(NAME WrongKernel.TenAutos_nvcc
    COMMAND sh "${PROJECT_SOURCE_DIR}/cmake/explain_nvcc.sh" "${CMAKE_CUDA_COMPILER}" -x cu -std=c++20 -arch=sm_80 --expt-relaxed-constexpr
            -DALL_AUTO -DLANEFUSE_DETAIL_KERNEL_FILE ${includes}
            -c "${CMAKE_CURRENT_SOURCE_DIR}/many_operands.cpp" -o /dev/null)
  set_tests_properties(WrongKernel.TenAutos_nvcc PROPERTIES PASS_REGULAR_EXPRESSION "give some of them named types")
  if(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^13\\.0\\.")  # Other versions may compile it.
    set_tests_properties(WrongKernel.TenAutos_nvcc PROPERTIES DISABLED ON)
  endif()

  # The kernels hold 128-bit accesses. nvcc keeps the very PTX that it assembles.
  function(add_wide_access_test name target stores only_wide)
    set(directory "${CMAKE_CURRENT_BINARY_DIR}/ptx/${name}")
    file(MAKE_DIRECTORY "${directory}")
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--keep;--keep-dir=${directory}>")
    set_property(TARGET ${target} PROPERTY LANEFUSE_PTX_IS_TESTED ON)
    add_script_test(WideAccesses.${name} expect_wide_accesses "-DDIRECTORY=${directory}" -DSTORES=${stores} -DONLY_WIDE=${only_wide})
  endfunction()

  add_test(NAME SeparableCompilation.AnOpCompiles
    COMMAND "${CMAKE_CUDA_COMPILER}" -rdc=true -arch=sm_90 -std=c++20 --fmad=false --expt-relaxed-constexpr -w -DNDEBUG
            -DLANEFUSE_HAS_CUDA=1 -DLANEFUSE_DETAIL_KERNEL_FILE ${includes}
            -x cu -cubin "${PROJECT_SOURCE_DIR}/examples/custom_op/my_ops.cpp" -o separable.cubin)

  # From sm_100 on, nvcc has another optimiser, with options of its own.
  _lanefuse_set_kernel_flags()
  add_test(NAME Blackwell.AnOpCompiles
    COMMAND "${CMAKE_CUDA_COMPILER}" -arch=sm_100 ${cuda_flags} -DNDEBUG -DLANEFUSE_HAS_CUDA=1 ${includes}
            -x cu -cubin "${PROJECT_SOURCE_DIR}/examples/custom_op/my_ops.cpp" -o blackwell.cubin)
  if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
    set_tests_properties(Blackwell.AnOpCompiles PROPERTIES DISABLED ON)
  endif()

  add_library(lanefuse_wide_kernels OBJECT)
  _lanefuse_add_cuda_kernel(lanefuse_wide_kernels "${CMAKE_CURRENT_SOURCE_DIR}/wide_kernels.cpp")
  target_link_libraries(lanefuse_wide_kernels PRIVATE lanefuse_base)
  add_wide_access_test(chain lanefuse_wide_kernels ON ON)
  add_library(lanefuse_wide_wrappers OBJECT)
  _lanefuse_add_cuda_kernel(lanefuse_wide_wrappers "${CMAKE_CURRENT_SOURCE_DIR}/wide_wrappers.cpp")
  target_link_libraries(lanefuse_wide_wrappers PRIVATE lanefuse_base)
  add_wide_access_test(wrappers lanefuse_wide_wrappers ON OFF)
  foreach(kernel rms_norm layer_norm gated_rms_norm softmax log_softmax gated cumsum cumprod)
    add_wide_access_test(${kernel} lanefuse_op_${kernel} ON ON)
  endforeach()
  # These also read or write a few single values for each row.
  add_wide_access_test(rms_norm_fp8 lanefuse_op_rms_norm_fp8 ON OFF)
  add_wide_access_test(quantize_fp8 lanefuse_op_quantize_fp8 ON OFF)
  add_wide_access_test(fused_topk lanefuse_op_fused_topk OFF OFF)
  add_wide_access_test(moe_permute_nopad lanefuse_op_moe_permute_nopad ON OFF)
  add_wide_access_test(moe_unpermute lanefuse_op_moe_unpermute ON OFF)
endif()

# Both ways to use the library from another project.
function(add_project_test name script project)
  list(APPEND ARGN "-G${CMAKE_GENERATOR}" "-DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER}"
       "-DCMAKE_EXE_LINKER_FLAGS=${CMAKE_EXE_LINKER_FLAGS}")
  if(LANEFUSE_DRAFT_TEST_KERNELS AND lanefuse_HAS_CUDA)
    list(GET CMAKE_CUDA_ARCHITECTURES -1 newest)
    list(APPEND ARGN "-DCMAKE_CUDA_FLAGS=${example_cuda_flags}" -DCMAKE_CUDA_ARCHITECTURES=${newest})
  endif()
  list(JOIN ARGN "$<SEMICOLON>" options)
  add_script_test(${name} ${script} "-DPROJECT=${project}" "-DINSTALL_FROM=${install_from}"
                  "-DWORK=${CMAKE_CURRENT_BINARY_DIR}/${name}" "-DOPTIONS=${options}")
endfunction()

# With no build type, as in the docs.
set(install_from "${PROJECT_BINARY_DIR}")
add_project_test(Example.Installed use_example "${PROJECT_SOURCE_DIR}/examples/custom_op")
add_project_test(Example.InstalledGemm use_example "${PROJECT_SOURCE_DIR}/examples/custom_activation")
unset(install_from)

set(parent "${CMAKE_CURRENT_SOURCE_DIR}/parent"
    "-DLANEFUSE_HIGHWAY_DIR=${highway_include_dir}" "-DLANEFUSE_CUTLASS_DIR=${cutlass_include_dir}")
# This one builds the library again, so it doesn't optimise, and takes one backend: the quicker, if there are two.
add_project_test(Example.AsSubdirectory use_example ${parent} -DCMAKE_CXX_FLAGS=-O0
                 "-DLANEFUSE_BACKEND=$<IF:$<BOOL:${lanefuse_HAS_CPU}>,cpu,cuda>")
set_tests_properties(Example.Installed Example.InstalledGemm Example.AsSubdirectory PROPERTIES PROCESSORS 2)

add_project_test(Configure.OptimisesUnlessToldOtherwise build_types ${parent} -DLANEFUSE_BACKEND=${LANEFUSE_BACKEND})
if(lanefuse_HAS_CPU)
  set_tests_properties(Example.AsSubdirectory PROPERTIES ENVIRONMENT LANEFUSE_REQUIRE_GPU=0)
  add_project_test(Configure.ExplainsAnOldNvcc old_nvcc ${parent})
endif()
