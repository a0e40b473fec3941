# Finds what lanefuse needs, or gets it, or says what to install.

set(LANEFUSE_HIGHWAY_DIR "" CACHE PATH "Highway 1.2 or newer: an install prefix or a source tree")
set(LANEFUSE_CUTLASS_DIR "" CACHE PATH "CUTLASS 4.2 or newer: an install prefix or a source tree")
set(LANEFUSE_GOOGLETEST_DIR "" CACHE PATH "GoogleTest's source tree, to build it along with the tests")
set(lanefuse_downloads "${PROJECT_BINARY_DIR}/_deps")

# Unpacks a pinned release into ${lanefuse_downloads}, unless `directory` is there already.
function(_lanefuse_download directory url sha256 advice)
  if(EXISTS "${lanefuse_downloads}/${directory}")
    return()
  endif()
  set(archive "${lanefuse_downloads}/${directory}.tar.gz")
  message(STATUS "lanefuse: downloading ${url}")
  file(DOWNLOAD "${url}" "${archive}" STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 30)
  file(SHA256 "${archive}" actual)
  if(NOT actual STREQUAL sha256)
    list(GET status 1 reason)
    message(FATAL_ERROR "${advice}\nDownloading it did not give the pinned release (${url}: ${reason}).")
  endif()
  file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${lanefuse_downloads}")
endfunction()

if(APPLE)  # Homebrew keeps libomp out of its common prefix.
  set(lanefuse_openmp_prefixes /opt/homebrew/opt/libomp /usr/local/opt/libomp)
endif()

function(_lanefuse_use_openmp target)
  list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${lanefuse_openmp_prefixes})
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(FATAL_ERROR "lanefuse's CPU backend needs OpenMP. With clang, install libomp-dev (libomp in Homebrew), "
                        "or point OpenMP_ROOT at a copy.")
  endif()
  if(APPLE AND LANEFUSE_PYTHON)
    # macOS would load our libomp beside torch's, and the second to start ends the process. So only programs link
    # one; libraries and modules, users' too, take the one that is loaded.
    target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:OpenMP::OpenMP_CXX,INTERFACE_COMPILE_OPTIONS>)
    target_include_directories(${target} SYSTEM PRIVATE $<TARGET_PROPERTY:OpenMP::OpenMP_CXX,INTERFACE_INCLUDE_DIRECTORIES>)
    set(is_program "$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>")
    target_link_libraries(${target} INTERFACE "$<LINK_ONLY:$<${is_program}:OpenMP::OpenMP_CXX>>")
    target_link_options(${target} INTERFACE "$<$<NOT:${is_program}>:LINKER:-undefined,dynamic_lookup>")
  else()
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  endif()
endfunction()

# A validator for _lanefuse_find_headers, whose arguments it sees.
function(_lanefuse_is_recent result include_dir)
  list(TRANSFORM arg_VERSION_HEADERS PREPEND "${include_dir}/")
  file(GLOB headers ${arg_VERSION_HEADERS})
  set(version "")
  foreach(header IN LISTS headers)
    file(STRINGS "${header}" lines REGEX "^#define ${arg_MACROS}_(MAJOR|MINOR) ")
    list(APPEND version ${lines})
  endforeach()
  list(TRANSFORM version REPLACE "[^0-9]" "")
  list(JOIN version "." version)
  if(NOT version VERSION_GREATER_EQUAL arg_OLDEST)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the directory that holds a library's HEADER: in the place that the variable OPTION names, on
# the system, in conda-forge's PACKAGE, or in the pinned release. Only the headers are used.
function(_lanefuse_find_headers result)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "NAME;HEADER;OLDEST;MACROS;OPTION;PACKAGE;RELEASE;URL;SHA256;ADVICE" VERSION_HEADERS)
  set(search NAMES ${arg_HEADER} VALIDATOR _lanefuse_is_recent NO_CACHE)
  set(only_there PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(${arg_OPTION})
    find_path(found ${search} PATHS "${${arg_OPTION}}" ${only_there})
    if(NOT found)
      message(FATAL_ERROR "${arg_OPTION}=${${arg_OPTION}} holds no ${arg_HEADER} of version ${arg_OLDEST} or newer")
    endif()
  endif()
  find_path(found ${search})

  string(TOLOWER ${arg_NAME} lower_name)
  set(conda_prefix "${lanefuse_downloads}/${lower_name}-conda")
  find_path(found ${search} PATHS "${conda_prefix}" ${only_there})
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  if(NOT found AND conda AND PROJECT_IS_TOP_LEVEL)
    message(STATUS "lanefuse: installing conda-forge's ${arg_PACKAGE} with ${conda}")
    execute_process(OUTPUT_QUIET COMMAND "${conda}" create --yes --quiet --prefix "${conda_prefix}"
                    --override-channels --channel conda-forge --no-deps "${arg_PACKAGE}")
    find_path(found ${search} PATHS "${conda_prefix}" ${only_there})
  endif()

  if(NOT found)
    _lanefuse_download(${arg_RELEASE} ${arg_URL} ${arg_SHA256}
      "lanefuse needs ${arg_NAME} ${arg_OLDEST} or newer. Install ${arg_ADVICE}, or point ${arg_OPTION} at a copy.")
    find_path(found ${search} PATHS "${lanefuse_downloads}/${arg_RELEASE}" ${only_there} REQUIRED)
  endif()
  message(STATUS "lanefuse: ${arg_NAME} is in ${found}")
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

macro(_lanefuse_find_highway result)
  _lanefuse_find_headers(${result} NAME Highway HEADER hwy/highway.h OPTION LANEFUSE_HIGHWAY_DIR
    OLDEST 1.2 MACROS HWY VERSION_HEADERS hwy/base.h hwy/highway.h
    PACKAGE "libhwy>=1.2" ADVICE "libhwy-dev (Debian 13) or conda-forge's libhwy"
    RELEASE highway-1.2.0 URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
    SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
endmacro()

macro(_lanefuse_find_cutlass result)
  _lanefuse_find_headers(${result} NAME CUTLASS HEADER cute/layout.hpp OPTION LANEFUSE_CUTLASS_DIR
    OLDEST 4.2 MACROS CUTLASS VERSION_HEADERS cutlass/version.h
    PACKAGE "cutlass>=4.2,<5" ADVICE "conda-forge's cutlass"
    RELEASE cutlass-4.3.5 URL https://github.com/NVIDIA/cutlass/archive/refs/tags/v4.3.5.tar.gz
    SHA256 73d8c3914a6049ff5c43b7dfb9d70f26e44dc9e10e36049db5a999b9faf6dbf0)
endmacro()

function(_lanefuse_find_googletest)
  set(sources "${LANEFUSE_GOOGLETEST_DIR}")
  if(NOT sources)
    find_package(GTest CONFIG QUIET)
    if(GTest_FOUND)
      return()
    endif()
    _lanefuse_download(googletest-1.14.0 https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
      8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7
      "The tests need GoogleTest. Install libgtest-dev, add its prefix to CMAKE_PREFIX_PATH, or set BUILD_TESTING=OFF.")
    set(sources "${lanefuse_downloads}/googletest-1.14.0")
  endif()
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory("${sources}" googletest EXCLUDE_FROM_ALL SYSTEM)
endfunction()

function(_lanefuse_find_benchmark)
  find_package(benchmark CONFIG QUIET)
  if(NOT benchmark_FOUND)
    _lanefuse_download(benchmark-1.8.3 https://github.com/google/benchmark/archive/refs/tags/v1.8.3.tar.gz
      6bc180a57d23d4d9515519f92b0c83d61b05b5bab188961f36ac7b06b0d9e9ce
      "The benchmarks need Google Benchmark. Install libbenchmark-dev, add its prefix to CMAKE_PREFIX_PATH, or set \
BUILD_TESTING=OFF.")
    set(BENCHMARK_ENABLE_TESTING OFF)
    set(BENCHMARK_ENABLE_INSTALL OFF)
    set(BENCHMARK_ENABLE_WERROR OFF)
    add_subdirectory("${lanefuse_downloads}/benchmark-1.8.3" benchmark EXCLUDE_FROM_ALL SYSTEM)
  endif()
endfunction()
