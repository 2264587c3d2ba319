# Counting instructions, system calls and pages means nothing under a sanitizer.
if(XPRTRDMA_SANITIZER)
    return()
endif()

function(perf_test name place)
    xprtrdma_test(perf.${name} ${place} COMMAND python3 -BS -m unittest -v test_${name}
        ENVIRONMENT TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
        PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/bench:${PROJECT_SOURCE_DIR}/tests/bench)
endfunction()

add_executable(warm_clones warm_clones.cpp)
target_link_libraries(warm_clones PRIVATE xprtrdma Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(warm_clones PROPERTIES ENABLE_EXPORTS ON)
xprtrdma_strict(warm_clones)

add_library(lock_toggle MODULE lock_toggle.c)
target_compile_definitions(lock_toggle PRIVATE _GNU_SOURCE)
xprtrdma_strict(lock_toggle)

perf_test(compare native)
perf_test(growth native)
perf_test(ideal native)
perf_test(queue native)
perf_test(threads native)
perf_test(verbs guest)
if(CMAKE_BUILD_TYPE STREQUAL Release)
    target_compile_options(xprtrdma_layers PRIVATE -fstack-usage)
    perf_test(stack native)
endif()
