# Counting instructions, system calls and pages means nothing under a sanitizer.
if(XPRTRDMA_SANITIZER)
    return()
endif()

function(perf_test name place)
    xprtrdma_test(perf.${name} ${place} COMMAND python3 -BS -m unittest -v test_${name}
        ENVIRONMENT TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
        PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/bench:${PROJECT_SOURCE_DIR}/tests/bench)
endfunction()

perf_test(compare native)
perf_test(growth native)
perf_test(queue native)
perf_test(verbs guest)
