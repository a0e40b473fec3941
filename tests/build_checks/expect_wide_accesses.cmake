# Reads the PTX that nvcc kept in DIRECTORY. Each kernel that runs a program must hold 128-bit global loads, and
# 128-bit stores unless STORES is OFF. With ONLY_WIDE, those for aligned rows may hold no narrower access.

cmake_minimum_required(VERSION 3.25)
file(GLOB files "${DIRECTORY}/*.ptx")
set(wide "\\.(v4\\.[bfu]32|v2\\.[bfu]64)")
set(kernels 0)
foreach(file IN LISTS files)
  file(STRINGS "${file}" lines REGEX "\\.entry |(ld|st)\\.global")
  string(REGEX MATCHALL "\\.entry [A-Za-z0-9_]+|(ld|st)\\.global[a-z0-9.]*" words "${lines}")
  list(JOIN words " " text)
  string(REPLACE ".entry " ";" entries "${text}")
  list(FILTER entries INCLUDE REGEX "^[^ ]*(window|cluster|replay|scan)_kernel")
  # These go element by element by design: mixed dtypes of parameters, segment flags, the scales of empty rows,
  # and misaligned columns.
  list(FILTER entries EXCLUDE REGEX "^[^ ]*(WideningRead|BoundaryRead|4Ones|PackTileI[A-Za-z0-9_]*SimdILi1E)")
  foreach(entry IN LISTS entries)
    math(EXPR kernels "${kernels} + 1")
    string(REGEX REPLACE "(ld|st)\\.global${wide}" "" narrow "${entry}")
    if(NOT entry MATCHES "ld\\.global${wide}" OR (STORES AND NOT entry MATCHES "st\\.global${wide}"))
      message(FATAL_ERROR "A kernel lacks 128-bit accesses: ${entry}")
    elseif(ONLY_WIDE AND entry MATCHES "Pitched" AND NOT entry MATCHES "RowFlagRead|Unaligned"
           AND narrow MATCHES "\\.global")
      message(FATAL_ERROR "A kernel for aligned rows has narrow accesses: ${narrow}")
    endif()
  endforeach()
endforeach()
if(kernels EQUAL 0)
  message(FATAL_ERROR "No kernel was found in ${DIRECTORY}")
endif()
message(STATUS "${kernels} kernels hold 128-bit accesses")
