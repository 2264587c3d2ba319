xprtrdma_suite(histogram SOURCES histogram.cpp)
xprtrdma_test(bench.histogram native COMMAND test_histogram)

add_executable(quirky_server quirky_server.cpp)
target_include_directories(quirky_server PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(quirky_server PRIVATE xprtrdma nfs3_stubs)
target_compile_options(quirky_server PRIVATE -O0 -Wall -Wextra $<$<BOOL:${XPRTRDMA_WERROR}>:-Werror>)

# tool_test(NAME PLACE [WRAPPER...])
function(tool_test name place)
    xprtrdma_test(bench.${name} ${place} COMMAND ${ARGN} python3 -BS -m unittest -v test_${name}
        ENVIRONMENT TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR})
endfunction()

tool_test(own_server native)
tool_test(quirky_server native)
tool_test(nfsd guest)
tool_test(exports guest)
tool_test(rpcbind guest unshare --net)
