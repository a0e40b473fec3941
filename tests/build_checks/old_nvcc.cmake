# With an nvcc that is too old, `auto` builds for the CPU, and asking for CUDA fails. Both say why.

include("${CMAKE_CURRENT_LIST_DIR}/user_project.cmake")
file(WRITE "${WORK}/nvcc" "#!/bin/sh\necho 'Cuda compilation tools, release 12.3, V12.3.107'\n")
file(CHMOD "${WORK}/nvcc" PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
list(APPEND OPTIONS "-DCMAKE_CUDA_COMPILER=${WORK}/nvcc")

function(expect_output pattern)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "Expected '${pattern}' in: ${output}")
  endif()
endfunction()

set(reason "needs nvcc 12.4 or newer, but .*/nvcc is 12.3")
configure(SUCCEEDS)
expect_output("building for the CPU only. The CUDA backend ${reason}")
expect_output("CPU backend ON, CUDA backend OFF")
foreach(backend cuda both)
  configure(FAILS -DLANEFUSE_BACKEND=${backend})
  expect_output("LANEFUSE_BACKEND=${backend} ${reason}")
endforeach()
