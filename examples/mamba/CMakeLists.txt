cmake_minimum_required(VERSION 3.25)
project(mamba LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_library(mamba)
lanefuse_add_kernels(mamba SOURCES mamba.cpp)
