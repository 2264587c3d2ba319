# Tests in the guest that has Debian's newest kernel, whose server moves 4 MiB in a call.
if(XPRTRDMA_SANITIZER)
    return()
endif()

set(on_rxe ${PROJECT_SOURCE_DIR}/tests/nfsd/run rxe)
function(newest_test name strategy)
    xprtrdma_test(newest.${name} guest COMMAND ${on_rxe} ${strategy} strategy=${strategy}
        $<TARGET_FILE:test_nfsd> --run_test=${ARGN})
endfunction()

newest_test(frwr frwr four_mib:sessions:delegations_*:interop/v4_*)
foreach(strategy fmr bounce prereg)
    newest_test(${strategy} ${strategy} four_mib/a_client_*)
endforeach()
newest_test(kerberos frwr what_was_offered_*)
newest_test(unprivileged frwr the_offer_is_4_mib_*)

xprtrdma_test(newest.rpcbench guest COMMAND python3 -BS -m unittest -v test_rpcbench
    ENVIRONMENT TOOLS_DIR=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}:${PROJECT_SOURCE_DIR}/tests/bench)

# Without the capability, the locked-memory limit binds root as it does anyone.
get_directory_property(with_6 DIRECTORY ../libnfs DEFINITION with_6)
foreach(version 4 6)
    target_sources(test_libnfs${version} PRIVATE libnfs_test.cpp)
    xprtrdma_test(newest.libnfs${version} host COMMAND ${with_${version}} ${XPRTRDMA_LAB} run --
        setpriv --bounding-set=-ipc_lock ${on_rxe} frwr strategy=frwr
        $<TARGET_FILE:test_libnfs${version}> --run_test=four_mib)
endforeach()
set_property(TEST newest.libnfs6 APPEND PROPERTY FIXTURES_REQUIRED libnfs6)
