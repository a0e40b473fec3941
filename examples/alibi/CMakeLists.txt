cmake_minimum_required(VERSION 3.25)
project(alibi LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_library(alibi)
lanefuse_add_kernels(alibi SOURCES alibi.cpp)
