cmake_minimum_required(VERSION 3.25)
project(model_kernels LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_library(model_kernels)
lanefuse_add_kernels(model_kernels SOURCES model_kernels.cpp)
