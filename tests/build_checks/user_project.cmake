# For scripts that configure PROJECT in WORK, with OPTIONS.

cmake_minimum_required(VERSION 3.25)
file(REMOVE_RECURSE "${WORK}")
foreach(variable CMAKE_BUILD_TYPE CXXFLAGS CUDAFLAGS)
  unset(ENV{${variable}})
endforeach()

set(kernel_files -DLANEFUSE_DETAIL_KERNEL_FILE)

# configure(<SUCCEEDS|FAILS> [<option>...]) sets `output` to what CMake printed, on one line.
function(configure expected)
  execute_process(COMMAND "${CMAKE_COMMAND}" -S "${PROJECT}" -B "${WORK}/build" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
                          ${OPTIONS} ${ARGN}
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT "${expected} ${status}" MATCHES "SUCCEEDS 0|FAILS 1")
    message(FATAL_ERROR "Expected that CMake ${expected} with '${ARGN}':\n${output}")
  endif()
  string(REGEX REPLACE "[ \n]+" " " output "${output}")
  set(output "${output}" PARENT_SCOPE)
endfunction()

# Each compile command that matches `pattern` must have `level` as its last -O, or none if that is empty.
function(expect_level pattern level)
  file(STRINGS "${WORK}/build/compile_commands.json" commands REGEX "\"command\":.*${pattern}")
  if(NOT commands)
    message(FATAL_ERROR "No compile command matches ${pattern}")
  endif()
  foreach(command IN LISTS commands)
    string(REGEX MATCH ".*[ =](-O[^ ]*)" ignored "${command}")
    if(NOT "${CMAKE_MATCH_1}" STREQUAL level)
      message(FATAL_ERROR "Expected the level '${level}' in ${command}")
    endif()
  endforeach()
endfunction()
