# The launcher finds its library by the same relative path in the build tree and once installed.
file(RELATIVE_PATH preload_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/xprtrdma)

add_library(xprtrdma-preload MODULE preload.cpp ${PROJECT_SOURCE_DIR}/rpc/libnfs/loaded.cpp
    ${PROJECT_SOURCE_DIR}/base/fault.cpp)
set_target_properties(xprtrdma-preload PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${preload_folder})
target_include_directories(xprtrdma-preload PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(xprtrdma-preload PRIVATE
    XPRTRDMA_SONAME="$<TARGET_SONAME_FILE_NAME:xprtrdma>")
# It goes into programs that have no sanitizer's runtime, and must show them nothing but its own.
target_compile_options(xprtrdma-preload PRIVATE -fno-sanitize=all)
target_link_options(xprtrdma-preload PRIVATE -fno-sanitize=all
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload.map)
xprtrdma_strict(xprtrdma-preload)
add_dependencies(xprtrdma-preload xprtrdma)

# With a LIBDIR such as lib64, the built library is not where the installed one will be.
cmake_path(SET beside NORMALIZE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${preload_folder}/..)
cmake_path(COMPARE ${beside} EQUAL ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ in_place)
if(NOT in_place)
    add_custom_command(TARGET xprtrdma-preload POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
        $<TARGET_SONAME_FILE:xprtrdma> ${beside}$<TARGET_SONAME_FILE_NAME:xprtrdma>)
endif()

find_package(CLI11 REQUIRED)
add_executable(xprtrdma-run main.cpp child.cpp)
target_include_directories(xprtrdma-run PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(xprtrdma-run PRIVATE XPRTRDMA_VERSION="${PROJECT_VERSION}"
    XPRTRDMA_PRELOAD="${preload_folder}/$<TARGET_FILE_NAME:xprtrdma-preload>")
target_link_libraries(xprtrdma-run PRIVATE xprtrdma_static CLI11::CLI11)
xprtrdma_strict(xprtrdma-run)
add_dependencies(xprtrdma-run xprtrdma-preload)

install(TARGETS xprtrdma-run)
install(TARGETS xprtrdma-preload LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/xprtrdma)
