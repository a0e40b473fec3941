cmake_minimum_required(VERSION 3.25)
project(custom_op LANGUAGES CXX)

if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  find_package(lanefuse REQUIRED)
endif()

add_library(my_ops)
lanefuse_add_kernels(my_ops SOURCES my_ops.cpp)

add_executable(my_ops_test my_ops_test.cpp)
target_link_libraries(my_ops_test PRIVATE my_ops)

enable_testing()
foreach(backend cpu cuda)
  add_test(NAME my_ops_${backend} COMMAND my_ops_test ${backend})
  set_tests_properties(my_ops_${backend} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()
