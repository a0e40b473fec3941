# A project that holds lanefuse as a subdirectory.
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)

enable_testing()
add_subdirectory(../../.. lanefuse)
add_subdirectory(../../../examples/custom_op custom_op)
target_compile_options(my_ops PRIVATE ${MY_OPS_OPTIONS})
if(TARGET lanefuse_bench OR TARGET lanefuse_op_tests)
  message(FATAL_ERROR "lanefuse's own tests must stay out of a parent project")
endif()
