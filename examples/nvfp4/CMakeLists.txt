cmake_minimum_required(VERSION 3.25)
project(nvfp4 LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_library(nvfp4)
lanefuse_add_kernels(nvfp4 SOURCES nvfp4.cpp)
