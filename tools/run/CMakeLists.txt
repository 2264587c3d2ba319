# The launcher finds its helpers by the same relative path in the build tree and once installed.
file(RELATIVE_PATH preload_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/xprtrdma)

add_library(xprtrdma-preload MODULE preload/launch.cpp preload/libnfs_hooks.cpp
    preload/poll_hook.cpp preload/tirpc_hooks.cpp plan.cpp
    ${PROJECT_SOURCE_DIR}/rpc/libnfs/loaded.cpp
    ${PROJECT_SOURCE_DIR}/base/address.cpp ${PROJECT_SOURCE_DIR}/base/fault.cpp)
set_target_properties(xprtrdma-preload PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${preload_folder})
target_include_directories(xprtrdma-preload PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(xprtrdma-preload SYSTEM PRIVATE ${tirpc_INCLUDE_DIRS})
target_compile_definitions(xprtrdma-preload PRIVATE
    XPRTRDMA_SONAME="$<TARGET_SONAME_FILE_NAME:xprtrdma>")
# It goes into programs that have no sanitizer's runtime, and must show them nothing but its own.
target_compile_options(xprtrdma-preload PRIVATE -fno-sanitize=all)
target_link_options(xprtrdma-preload PRIVATE -fno-sanitize=all
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
xprtrdma_strict(xprtrdma-preload)
add_dependencies(xprtrdma-preload xprtrdma)

# With a LIBDIR such as lib64, the built library is not where the installed one will be.
cmake_path(SET beside NORMALIZE ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${preload_folder}/..)
cmake_path(COMPARE ${beside} EQUAL ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ in_place)
if(NOT in_place)
    add_custom_command(TARGET xprtrdma-preload POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
        $<TARGET_SONAME_FILE:xprtrdma> ${beside}$<TARGET_SONAME_FILE_NAME:xprtrdma>)
endif()

add_executable(signal-witness witness_main.cpp)
set_target_properties(signal-witness PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${preload_folder})
target_include_directories(signal-witness PRIVATE ${PROJECT_SOURCE_DIR})
xprtrdma_strict(signal-witness)

tool(xprtrdma-run child.cpp command_line.cpp main.cpp plan.cpp planning.cpp report.cpp witness.cpp)
target_compile_definitions(xprtrdma-run PRIVATE XPRTRDMA_HELPERS="${preload_folder}"
    XPRTRDMA_PRELOAD="$<TARGET_FILE_NAME:xprtrdma-preload>"
    XPRTRDMA_WITNESS="$<TARGET_FILE_NAME:signal-witness>")
add_dependencies(xprtrdma-run xprtrdma-preload signal-witness)

install(TARGETS xprtrdma-preload signal-witness DESTINATION ${CMAKE_INSTALL_LIBDIR}/xprtrdma)
