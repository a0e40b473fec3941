cmake_minimum_required(VERSION 3.25)
project(torch_op LANGUAGES CXX)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
if(NOT TARGET lanefuse::lanefuse)  # It is there already under add_subdirectory(lanefuse).
  execute_process(COMMAND "${Python_EXECUTABLE}" -c "import lanefuse; print(lanefuse.cmake_prefix_path())"
                  OUTPUT_VARIABLE lanefuse_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  find_package(lanefuse REQUIRED)
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(my_kernels NOMINSIZE NB_SUPPRESS_WARNINGS binding.cpp)
lanefuse_add_kernels(my_kernels SOURCES soft_cap.cpp)

enable_testing()
add_test(NAME torch_op COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/my_torch_ops.py")
set_tests_properties(torch_op PROPERTIES ENVIRONMENT_MODIFICATION "PYTHONPATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}")
if(lanefuse_BINARY_DIR)  # As a subdirectory, the package is in the build tree.
  set_tests_properties(torch_op PROPERTIES ENVIRONMENT "PYTHONPATH=${lanefuse_BINARY_DIR}/python")
endif()
