# lanefuse._core. In a wheel it lies beside the library; in the build tree, ${PROJECT_BINARY_DIR}/python can be imported.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(lanefuse_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS module.cpp)
get_target_property(nanobind_library lanefuse_python LINK_LIBRARIES)
list(FILTER nanobind_library INCLUDE REGEX "^nanobind")
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(lanefuse_python PRIVATE lanefuse)
target_compile_definitions(lanefuse_python PRIVATE "LANEFUSE_VERSION=\"${PROJECT_VERSION}\"")
set(package "${CMAKE_CURRENT_BINARY_DIR}/lanefuse")
set_target_properties(lanefuse_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${package}"
                      INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${CMAKE_INSTALL_LIBDIR}")
if(SKBUILD)
  install(TARGETS lanefuse_python LIBRARY DESTINATION .)
endif()

file(GLOB_RECURSE modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/lanefuse" lanefuse/*.py)
foreach(module IN LISTS modules)
  get_filename_component(folder "${package}/${module}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/lanefuse/${module}" "${package}/${module}" SYMBOLIC)
endforeach()
