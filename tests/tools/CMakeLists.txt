# The launcher's library goes into programs that have no sanitizer's runtime.
if(XPRTRDMA_SANITIZER)
    return()
endif()

# None of these programs knows of xprtrdma.
add_executable(stock_tirpc_client stock_tirpc_client.cpp)
target_link_libraries(stock_tirpc_client PRIVATE PkgConfig::tirpc)
add_executable(stock_libnfs_client stock_libnfs_client.cpp)
target_link_libraries(stock_libnfs_client PRIVATE PkgConfig::libnfs)
add_executable(sanitized_libnfs_client stock_libnfs_client.cpp)
target_link_libraries(sanitized_libnfs_client PRIVATE PkgConfig::libnfs)
target_compile_options(sanitized_libnfs_client PRIVATE -O0 -fsanitize=address)
target_link_options(sanitized_libnfs_client PRIVATE -fsanitize=address)
set_target_properties(sanitized_libnfs_client PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
foreach(target stock_tirpc_client stock_libnfs_client)
    target_compile_options(${target} PRIVATE -O0 -Wall -Wextra $<$<BOOL:${XPRTRDMA_WERROR}>:-Werror>)
endforeach()

# tools_test(NAME PLACE [WRAPPER...]) runs test_NAME.py.
function(tools_test name place)
    xprtrdma_test(tools.${name} ${place} COMMAND ${ARGN} env TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
        PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/bench
        python3 -BS -m unittest -v test_${name})
endfunction()

tools_test(entry_point native)
tools_test(harmless native)
tools_test(snapshots native)
tools_test(stat native)
tools_test(tirpc_programs native)
tools_test(fleet guest)
tools_test(guide host ${CMAKE_CURRENT_SOURCE_DIR}/with-fio ${XPRTRDMA_LAB} run --)
