# The launcher's library goes into programs that have no sanitizer's runtime.
if(XPRTRDMA_SANITIZER)
    return()
endif()

# None of these programs knows of xprtrdma.
add_executable(stock_tirpc_client stock_tirpc_client.cpp)
target_link_libraries(stock_tirpc_client PRIVATE PkgConfig::tirpc)
add_executable(stock_libnfs_client stock_libnfs_client.cpp)
target_link_libraries(stock_libnfs_client PRIVATE PkgConfig::libnfs ${CMAKE_DL_LIBS})
add_executable(sanitized_libnfs_client stock_libnfs_client.cpp)
target_link_libraries(sanitized_libnfs_client PRIVATE PkgConfig::libnfs ${CMAKE_DL_LIBS})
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

# The test libnfs.6.build installs libnfs 6 and builds libnfs6_rate, and so these too.
add_executable(libnfs6_many EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/libnfs_many.c)
add_executable(open6_many EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/small_files/open_many.cpp)
get_directory_property(prefix DIRECTORY ../libnfs DEFINITION prefix_6)
foreach(target libnfs6_many open6_many)
    target_include_directories(${target} SYSTEM PRIVATE ${prefix}/include)
    target_link_libraries(${target} PRIVATE xprtrdma ${prefix}/lib/libnfs.so)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    xprtrdma_strict(${target})
    add_dependencies(libnfs6_rate ${target})
endforeach()

set(many env TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/bench)
xprtrdma_test(tools.many.4 guest COMMAND ${many} MANY=libnfs_many python3 -BS -m unittest -v test_many)
xprtrdma_test(tools.many.6 host COMMAND ${PROJECT_SOURCE_DIR}/tests/libnfs/libnfs6 ${prefix}
    ${XPRTRDMA_LAB} run -- ${many} MANY=libnfs6_many python3 -BS -m unittest -v test_many)
set_property(TEST tools.many.6 APPEND PROPERTY FIXTURES_REQUIRED libnfs6)
