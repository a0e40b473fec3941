include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/lanefuse")
set(header_dir "${CMAKE_INSTALL_INCLUDEDIR}/lanefuse")

set_target_properties(lanefuse_base PROPERTIES EXPORT_NAME detail_base)
install(TARGETS lanefuse lanefuse_base EXPORT lanefuse_targets)
if(lanefuse_isa_modules)
  install(TARGETS ${lanefuse_isa_modules} LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
install(DIRECTORY core backends ops generated/include/lanefuse/ops DESTINATION "${header_dir}" FILES_MATCHING PATTERN "*.h")
install(FILES kernel.h gemm_kernel.h DESTINATION "${header_dir}")
install(FILES python/kernel_binding.h python/kernel_entry.h python/tensors.h DESTINATION "${header_dir}/python")
# Users' kernels need these headers too, and a downloaded copy goes away with the build tree.
install(DIRECTORY ${third_party_headers} DESTINATION "${header_dir}/third_party"
        REGEX "/hwy/(contrib|examples|tests)$|\\.cc$" EXCLUDE)
install(FILES LICENSE TYPE DOC)

configure_package_config_file(cmake/lanefuseConfig.cmake.in lanefuseConfig.cmake INSTALL_DESTINATION "${package_dir}")
write_basic_package_version_file(lanefuseConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT lanefuse_targets NAMESPACE lanefuse:: FILE lanefuseTargets.cmake DESTINATION "${package_dir}")
install(FILES cmake/LanefuseKernels.cmake cmake/explain_nvcc.sh "${PROJECT_BINARY_DIR}/lanefuseConfig.cmake"
              "${PROJECT_BINARY_DIR}/lanefuseConfigVersion.cmake" DESTINATION "${package_dir}")

if(LANEFUSE_DRAFT_OPS)
  install(CODE [[message(WARNING "lanefuse: these CUDA kernels are drafts for testing; to deploy, configure with LANEFUSE_DRAFT_OPS=OFF")]])
endif()
