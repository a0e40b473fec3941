# Finds what lanefuse needs, or gets it, or says what to install.

set(LANEFUSE_HIGHWAY_DIR "" CACHE PATH "Highway 1.2 or newer: an install prefix or a source tree")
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

function(lanefuse_find_openmp)
  find_package(OpenMP COMPONENTS CXX)
  if(NOT OpenMP_CXX_FOUND)
    message(FATAL_ERROR "lanefuse's CPU backend needs OpenMP. With clang, install libomp-dev (libomp in Homebrew).")
  endif()
endfunction()

function(_lanefuse_is_recent_highway result include_dir)
  file(GLOB headers "${include_dir}/hwy/base.h" "${include_dir}/hwy/highway.h")
  set(version "")
  foreach(header IN LISTS headers)
    file(STRINGS "${header}" lines REGEX "^#define HWY_(MAJOR|MINOR) ")
    list(APPEND version ${lines})
  endforeach()
  list(TRANSFORM version REPLACE "[^0-9]" "")
  list(JOIN version "." version)
  if(NOT version VERSION_GREATER_EQUAL 1.2)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# Sets `result` to the directory that holds hwy/. Only the headers are used.
function(lanefuse_find_highway result)
  set(search NAMES hwy/highway.h VALIDATOR _lanefuse_is_recent_highway NO_CACHE)
  set(only_there PATH_SUFFIXES include NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  if(LANEFUSE_HIGHWAY_DIR)
    find_path(found ${search} PATHS "${LANEFUSE_HIGHWAY_DIR}" ${only_there})
    if(NOT found)
      message(FATAL_ERROR "LANEFUSE_HIGHWAY_DIR=${LANEFUSE_HIGHWAY_DIR} holds no hwy/highway.h of version 1.2 or newer")
    endif()
  endif()
  find_path(found ${search})

  set(conda_prefix "${lanefuse_downloads}/highway-conda")
  find_path(found ${search} PATHS "${conda_prefix}" ${only_there})
  find_program(conda NAMES micromamba mamba conda NO_CACHE)
  if(NOT found AND conda AND PROJECT_IS_TOP_LEVEL)
    message(STATUS "lanefuse: installing conda-forge's libhwy with ${conda}")
    execute_process(OUTPUT_QUIET COMMAND "${conda}" create --yes --quiet --prefix "${conda_prefix}"
                    --override-channels --channel conda-forge --no-deps "libhwy>=1.2")
    find_path(found ${search} PATHS "${conda_prefix}" ${only_there})
  endif()

  if(NOT found)
    _lanefuse_download(highway-1.2.0 https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
      7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343
      "lanefuse needs Highway 1.2 or newer. Install libhwy-dev (Debian 13) or conda-forge's libhwy, or point \
LANEFUSE_HIGHWAY_DIR at a copy.")
    set(found "${lanefuse_downloads}/highway-1.2.0")
  endif()
  message(STATUS "lanefuse: Highway is in ${found}")
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

function(lanefuse_find_googletest)
  find_package(GTest CONFIG QUIET)
  if(NOT GTest_FOUND)
    _lanefuse_download(googletest-1.14.0 https://github.com/google/googletest/archive/refs/tags/v1.14.0.tar.gz
      8ad598c73ad796e0d8280b082cebd82a630d73e73cd3c70057938a6501bba5d7
      "The tests need GoogleTest. Install libgtest-dev, add its prefix to CMAKE_PREFIX_PATH, or set BUILD_TESTING=OFF.")
    set(INSTALL_GTEST OFF)
    add_subdirectory("${lanefuse_downloads}/googletest-1.14.0" googletest EXCLUDE_FROM_ALL SYSTEM)
  endif()
endfunction()

function(lanefuse_find_benchmark)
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
