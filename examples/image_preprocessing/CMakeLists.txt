cmake_minimum_required(VERSION 3.25)
project(image_preprocessing LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_executable(image_preprocessing main.cpp)
lanefuse_add_kernels(image_preprocessing SOURCES preprocess.cpp)

enable_testing()
add_test(NAME image_preprocessing COMMAND image_preprocessing)
set_tests_properties(image_preprocessing PROPERTIES SKIP_RETURN_CODE 77)
