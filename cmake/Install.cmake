# What is installed. Every path is relative to the file that holds it, so the tree can be moved.

include(CMakePackageConfigHelpers)

install(TARGETS xprtrdma xprtrdma_static EXPORT xprtrdma)
install(DIRECTORY include/xprtrdma TYPE INCLUDE)
install(FILES LICENSE TYPE DOC RENAME copyright)

if(XPRTRDMA_BUILD_TOOLS)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(rpcbench PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib})
    install(TARGETS rpcbench)
endif()

set(cmake_dir ${CMAKE_INSTALL_LIBDIR}/cmake/xprtrdma)
write_basic_package_version_file(xprtrdma-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT xprtrdma NAMESPACE xprtrdma:: FILE xprtrdma-targets.cmake DESTINATION ${cmake_dir})
install(FILES cmake/xprtrdma-config.cmake ${PROJECT_BINARY_DIR}/xprtrdma-config-version.cmake
    DESTINATION ${cmake_dir})

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM XPRTRDMA_CXX_RUNTIME PREPEND -l OUTPUT_VARIABLE pc_runtime)
list(JOIN pc_runtime " " pc_runtime)
configure_file(cmake/xprtrdma.pc.in xprtrdma.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/xprtrdma.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
