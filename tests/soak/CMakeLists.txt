if(XPRTRDMA_SANITIZER)
    return()
endif()

# Apart from the rest, because libnfs's headers and libtirpc's cannot share a unit.
add_library(soak_libnfs OBJECT libnfs_session.cpp)
target_link_libraries(soak_libnfs PRIVATE test_main PUBLIC PkgConfig::libnfs)

xprtrdma_suite(soak SHARED USES soak_libnfs nfs3_stubs rpcbench_rpcbind
    SOURCES lane.cpp nonblocking_session.cpp oracle_test.cpp soak_test.cpp tirpc_session.cpp
        ../nfsd/server.cpp)
xprtrdma_test(soak.oracle native COMMAND test_soak --run_test=oracle)

# One round. scripts/soak is the real thing.
xprtrdma_test(soak.smoke guest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:test_soak> 1 1)
