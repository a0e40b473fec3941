# Kernels and lanefuse itself are optimised in a parent project, unless that asks for something else.

include("${CMAKE_CURRENT_LIST_DIR}/user_project.cmake")

configure(SUCCEEDS)
expect_level("${kernel_files}" -O3)
expect_level(CMakeFiles/lanefuse_ -O3)
expect_level("my_ops_test" "")  # Not ours to change.

configure(SUCCEEDS -DMY_OPS_OPTIONS=-O1)
expect_level("my_ops\\.dir" -O1)

configure(SUCCEEDS -DMY_OPS_OPTIONS= -DCMAKE_CXX_FLAGS=-O2 -DCMAKE_CUDA_FLAGS=-O2)
expect_level("" -O2)

configure(SUCCEEDS -DCMAKE_CXX_FLAGS= -DCMAKE_CUDA_FLAGS= -DCMAKE_BUILD_TYPE=Debug)
expect_level("" "")
