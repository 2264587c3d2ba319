# The launcher finds its helpers by the same relative path in the build tree and once installed.
file(RELATIVE_PATH preload_folder ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/xprtrdma)

# launcher_module(NAME FOLDER SOURCE...) builds a library that goes into the launcher's programs. They
# have no sanitizer's runtime, and must be shown only what FOLDER/exports.map lists.
function(launcher_module name folder)
    add_library(${name} MODULE ${ARGN})
    set_target_properties(${name} PROPERTIES
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${preload_folder})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
    target_include_directories(${name} SYSTEM PRIVATE ${tirpc_INCLUDE_DIRS})
    target_link_libraries(${name} PRIVATE xprtrdma_boost Threads::Threads ${CMAKE_DL_LIBS})
    target_compile_options(${name} PRIVATE -fno-sanitize=all)
    target_link_options(${name} PRIVATE -fno-sanitize=all LINKER:-Bsymbolic-functions
        LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
    xprtrdma_strict(${name})
endfunction()

launcher_module(xprtrdma-hooks hooks hooks/launch.cpp hooks/libnfs_hooks.cpp hooks/tirpc_hooks.cpp
    plan.cpp ${PROJECT_SOURCE_DIR}/rpc/libnfs/loaded.cpp
    ${PROJECT_SOURCE_DIR}/base/address.cpp ${PROJECT_SOURCE_DIR}/base/fault.cpp)
target_compile_definitions(xprtrdma-hooks PRIVATE XPRTRDMA_SONAME="$<TARGET_SONAME_FILE_NAME:xprtrdma>")
xprtrdma_private_cxx_runtime(xprtrdma-hooks)
add_dependencies(xprtrdma-hooks xprtrdma)

launcher_module(xprtrdma-preload preload preload/forwarding.cpp preload/process.cpp)
target_compile_definitions(xprtrdma-preload PRIVATE XPRTRDMA_HOOKS="$<TARGET_FILE_NAME:xprtrdma-hooks>")
# It has no C++ runtime, and its dlsym has to end in a jump whatever the type of build.
target_compile_options(xprtrdma-preload PRIVATE -fno-exceptions -O2 -foptimize-sibling-calls
    -fno-stack-protector)
set_target_properties(xprtrdma-preload PROPERTIES LINKER_LANGUAGE C)
target_link_options(xprtrdma-preload PRIVATE LINKER:--no-undefined LINKER:--as-needed)
add_dependencies(xprtrdma-preload xprtrdma-hooks)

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
    XPRTRDMA_HOOKS="$<TARGET_FILE_NAME:xprtrdma-hooks>"
    XPRTRDMA_WITNESS="$<TARGET_FILE_NAME:signal-witness>")
add_dependencies(xprtrdma-run xprtrdma-preload signal-witness)

install(TARGETS xprtrdma-preload xprtrdma-hooks signal-witness
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/xprtrdma)
