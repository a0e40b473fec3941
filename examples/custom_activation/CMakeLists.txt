cmake_minimum_required(VERSION 3.25)
project(custom_activation LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_executable(custom_activation main.cpp)
lanefuse_add_kernels(custom_activation SOURCES layers.cpp)

enable_testing()
add_test(NAME custom_activation COMMAND custom_activation)
set_tests_properties(custom_activation PROPERTIES SKIP_RETURN_CODE 77)
