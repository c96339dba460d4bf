# Install rules. Nothing installed holds an absolute path, so the tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/missmeter")

install(
    DIRECTORY "${PROJECT_SOURCE_DIR}/include/missmeter"
    DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}"
    PATTERN cmake EXCLUDE)

install(TARGETS missmeter EXPORT missmeter INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
set_target_properties(missmeter_simulated PROPERTIES EXPORT_NAME simulated)
install(TARGETS missmeter_simulated EXPORT missmeter)
install(EXPORT missmeter NAMESPACE missmeter:: FILE missmeter-targets.cmake DESTINATION "${package_dir}")

# Before 1.0, a new minor version may break its users.
write_basic_package_version_file(missmeter-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES "${PROJECT_BINARY_DIR}/missmeter-config-version.cmake" DESTINATION "${package_dir}")
install(
    DIRECTORY "${CMAKE_CURRENT_LIST_DIR}/"
    DESTINATION "${package_dir}"
    PATTERN install.cmake EXCLUDE
    PATTERN simulated.cmake EXCLUDE
    PATTERN pkg_config.cmake EXCLUDE
    PATTERN *.pc.in EXCLUDE)

include("${CMAKE_CURRENT_LIST_DIR}/pkg_config.cmake")
