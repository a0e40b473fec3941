set(LANEFUSE_CPU_ARCH native CACHE STRING "The -march of CPU kernels")

# Sets cpu_flags, gcc_flags and cuda_flags, which the Python package compiles users' kernels with too.
macro(_lanefuse_set_kernel_flags)
  set(cpu_flags -ffp-contract=off -fno-math-errno -DLANEFUSE_DETAIL_KERNEL_FILE)
  set(gcc_flags
    -fschedule-insns  # Interleaves the instructions of several packs.
    --param=sra-max-scalarization-size-Ospeed=4096  # Keeps large row values out of memory.
    -Wno-psabi)  # On Arm, each kernel would get a long note on how GCC 9 passed our inlined values.
  set(cuda_flags
    -std=c++20  # Debian 12's CMake has no cuda_std_20.
    --fmad=false --ftz=false --prec-div=true --prec-sqrt=true  # These override a --use_fast_math.
    --Werror=cross-execution-space-call  # As a warning, it leaves a kernel that does nothing.
    -Xcicc=--Xopt,-inline-threshold=100000000  # A replay can leave a program only from code that is inlined into it.
    --diag-suppress=177  # nvcc takes a flag such as kLaneByLane for unused when only a concept reads it.
    --expt-relaxed-constexpr -Xcompiler=-ffp-contract=off -DLANEFUSE_DETAIL_KERNEL_FILE)
endmacro()

# lanefuse_add_kernels(<target> SOURCES <file>...)
#
# Adds kernel files to a target, compiled once for each backend, and links lanefuse to it.
# A macro, because CMake can't enable a language from inside a function.
macro(lanefuse_add_kernels target)
  if(lanefuse_HAS_CUDA AND NOT CMAKE_CUDA_COMPILER_LOADED)
    if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
      set(CMAKE_CUDA_ARCHITECTURES "${lanefuse_CUDA_ARCHITECTURES}" CACHE STRING "CUDA architectures")
    endif()
    enable_language(CUDA)
  endif()
  if(lanefuse_HAS_CUDA AND CMAKE_CUDA_COMPILER_VERSION VERSION_LESS lanefuse_OLDEST_NVCC)
    message(FATAL_ERROR "This lanefuse has the CUDA backend, whose kernels need nvcc ${lanefuse_OLDEST_NVCC} or newer, but "
                        "${CMAKE_CUDA_COMPILER} is ${CMAKE_CUDA_COMPILER_VERSION}.")
  endif()
  _lanefuse_add_kernel_files(${target} ${ARGN})
  # As properties, which leaves the user free to call target_link_libraries with or without keywords.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES lanefuse::lanefuse)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES lanefuse::lanefuse)
endmacro()

function(_lanefuse_add_kernel_files target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" SOURCES)
  if(NOT arg_SOURCES OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: lanefuse_add_kernels(<target> SOURCES <file>...)")
  endif()
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(lanefuse_HAS_CPU)
      _lanefuse_add_cpu_kernel(${target} "${source}" "${LANEFUSE_CPU_ARCH}")
    endif()
    if(lanefuse_HAS_CUDA)
      _lanefuse_add_cuda_kernel(${target} "${source}")
    endif()
  endforeach()
  _lanefuse_optimise_by_default(${target})
endfunction()

# With no build type CMake passes no -O, and kernels are hundreds of times slower. Ours is the target's first option,
# so that a level in any other wins. Only the flags come before it.
function(_lanefuse_optimise_by_default target)
  set(option_CXX -O3)
  set(option_CUDA -Xcompiler=-O3)  # Device code is always optimised, and nvcc would warn of a second -O.
  get_target_property(target_flags ${target} COMPILE_FLAGS)
  foreach(language CXX CUDA)
    if(NOT "${CMAKE_${language}_FLAGS} ${target_flags}" MATCHES "(^|[ =])-O")
      target_compile_options(${target} BEFORE PRIVATE "$<$<AND:$<CONFIG:>,$<COMPILE_LANGUAGE:${language}>>:${option_${language}}>")
    endif()
  endforeach()
endfunction()

function(_lanefuse_add_cpu_kernel target source arch)
  target_sources(${target} PRIVATE "${source}")
  set_source_files_properties("${source}" TARGET_DIRECTORY ${target} PROPERTIES LANGUAGE CXX)
  _lanefuse_set_kernel_flags()
  set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS -march=${arch} ${cpu_flags})
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set_property(SOURCE "${source}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS ${gcc_flags})
  endif()
endfunction()

function(_lanefuse_add_cuda_kernel target source)
  # A source file has one language, so nvcc gets a file that includes it.
  cmake_path(GET source STEM name)
  string(MD5 hash "${source}")
  string(SUBSTRING ${hash} 0 6 hash)
  set(wrapper "${CMAKE_CURRENT_BINARY_DIR}/lanefuse_kernels/${name}_${hash}.cu")
  file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include \"@source@\"\n" @ONLY)
  target_sources(${target} PRIVATE "${wrapper}")
  _lanefuse_set_kernel_flags()
  set_property(SOURCE "${wrapper}" TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS ${cuda_flags})
  if(CMAKE_CUDA_FLAGS MATCHES "-Of(ast-compile|c)[= ]m")  # nvcc has no macro for it.
    set_property(SOURCE "${wrapper}" TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS -DLANEFUSE_DETAIL_DRAFT_KERNELS)
  endif()
  get_property(launcher TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER)
  if(NOT launcher MATCHES explain_nvcc)
    set_property(TARGET ${target} PROPERTY CUDA_COMPILER_LAUNCHER
      sh "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/explain_nvcc.sh" ${launcher})
  endif()
  get_target_property(architectures ${target} CUDA_ARCHITECTURES)
  if(NOT architectures)  # The target is older than the language.
    set_property(TARGET ${target} PROPERTY CUDA_ARCHITECTURES ${CMAKE_CUDA_ARCHITECTURES})
  endif()
endfunction()
