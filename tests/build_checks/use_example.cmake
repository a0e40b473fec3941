# Builds and tests the example PROJECT in WORK, as a user would. With INSTALL_FROM it uses that build, installed.

include("${CMAKE_CURRENT_LIST_DIR}/user_project.cmake")
if(INSTALL_FROM)
  execute_process(COMMAND "${CMAKE_COMMAND}" --install "${INSTALL_FROM}" --prefix "${WORK}/prefix"
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
  list(APPEND OPTIONS "-DCMAKE_PREFIX_PATH=${WORK}/prefix")
endif()
configure(SUCCEEDS)
if(INSTALL_FROM)
  expect_level("${kernel_files}" -O3)
endif()
execute_process(COMMAND "${CMAKE_COMMAND}" --build "${WORK}/build" --parallel 2 COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND "${CMAKE_CTEST_COMMAND}" --test-dir "${WORK}/build" --output-on-failure --no-tests=error
                COMMAND_ERROR_IS_FATAL ANY)
