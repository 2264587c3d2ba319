xprtrdma_suite(mr USES test_model SOURCES
    allocations.cpp registry_view_test.cpp physaddrs_test.cpp pools_test.cpp
    registered_memory_test.cpp strategies_test.cpp)
# So that any allocation of the library can be counted, and made to fail.
foreach(symbol _Znwm _Znam _ZdlPv _ZdlPvm _ZdaPv mmap munmap)
    target_link_options(test_mr PRIVATE LINKER:--wrap=${symbol})
endforeach()
xprtrdma_test(mr native COMMAND test_mr)

# The sanitizers replace mmap too.
if(NOT XPRTRDMA_SANITIZER)
    add_library(large_pages MODULE ../support/large_pages.c)
    target_link_libraries(large_pages PRIVATE ${CMAKE_DL_LIBS})
    xprtrdma_strict(large_pages)
    set(preload LD_PRELOAD=$<TARGET_FILE:large_pages>)
    xprtrdma_test(mr.large_pages native COMMAND test_mr ENVIRONMENT ${preload})
    xprtrdma_test(xprt.large_pages native COMMAND $<TARGET_FILE:test_xprt>
        ENVIRONMENT ${preload} XPRTRDMA_SEEDS=1000)
endif()
