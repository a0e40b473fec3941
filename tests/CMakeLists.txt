lanefuse_find_googletest()
include(GoogleTest)

# Each shipped op again, with thread fusion off.
add_library(lanefuse_unfused_ops STATIC)
set(rest ${lanefuse_shipped_ops})
while(rest)
  list(POP_FRONT rest path args)
  cmake_path(GET path FILENAME op)
  configure_file(unfused.cpp.in unfused/${op}.cpp @ONLY)
  lanefuse_add_kernels(lanefuse_unfused_ops SOURCES "${CMAKE_CURRENT_BINARY_DIR}/unfused/${op}.cpp")
endwhile()

# Host code only, so that in a portable build it runs on any CPU.
add_executable(lanefuse_op_tests
  ops/cumsum_test.cpp
  ops/fused_add_rms_norm_test.cpp
  ops/fused_topk_test.cpp
  ops/moe_permute_test.cpp)
target_link_libraries(lanefuse_op_tests PRIVATE lanefuse_unfused_ops GTest::gmock_main)
# What the tests' own code spends in optimising, it never wins back.
target_compile_options(lanefuse_op_tests PRIVATE -O1)
gtest_discover_tests(lanefuse_op_tests DISCOVERY_MODE PRE_TEST)
