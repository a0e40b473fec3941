# Runs COMPILE on one case of SOURCE, and expects a single error with the text of that case's comment.

file(STRINGS "${SOURCE}" line REGEX "defined\\(${CASE}\\)")
string(REGEX REPLACE ".*// " "" expected "${line}")
execute_process(COMMAND ${COMPILE} -D${CASE} "${SOURCE}" OUTPUT_VARIABLE output ERROR_VARIABLE output)
string(REGEX MATCHALL "error: " errors "${output}")
list(LENGTH errors count)
string(REGEX MATCH "error: [^\n]*" first "${output}")
string(FIND "${first}" "${expected}" position)
if(NOT count EQUAL 1 OR position EQUAL -1)
  message(FATAL_ERROR "Expected one error with \"${expected}\", but got ${count}:\n${output}")
endif()
