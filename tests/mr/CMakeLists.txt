xprtrdma_suite(mr SOURCES allocations.cpp registry_view_test.cpp physaddrs_test.cpp pools_test.cpp
    registered_memory_test.cpp strategies_test.cpp)
# So that any allocation of the library can be counted, and made to fail.
foreach(symbol _Znwm _Znam _ZdlPv _ZdlPvm _ZdaPv mmap munmap)
    target_link_options(test_mr PRIVATE LINKER:--wrap=${symbol})
endforeach()
xprtrdma_test(mr native COMMAND test_mr)
