# It replaces malloc to count allocations, which the sanitizers also do.
if(XPRTRDMA_SANITIZER)
    return()
endif()

xprtrdma_suite(nfsd SHARED USES nfs3_stubs rpcbench_rpcbind PkgConfig::rdma
    SOURCES server.cpp nfs3_test.cpp nfs4_test.cpp faults_test.cpp kerberos_test.cpp
        callbacks_test.cpp payloads_test.cpp sessions_test.cpp)

function(nfsd_test name device strategy options cases)
    set(place guest)
    if(device STREQUAL iwarp)
        set(place host)
    endif()
    xprtrdma_test(nfsd.${name} ${place} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${device} ${strategy}
        ${options} $<TARGET_FILE:test_nfsd> --run_test=${cases})
endfunction()

set(callbacks delegations_*)
nfsd_test(rxe.frwr rxe frwr strategy=auto interop:linux_only:counts:warm_*:${callbacks})
nfsd_test(rxe.fmr rxe fmr strategy=fmr interop:linux_only:counts:${callbacks})
nfsd_test(siw.fmr siw fmr strategy=fmr counts)
nfsd_test(siw.bounce siw bounce strategy=auto interop:linux_only:counts)
nfsd_test(rxe.bounce rxe bounce strategy=bounce interop:counts:${callbacks})
nfsd_test(iwarp.bounce iwarp bounce strategy=bounce interop:counts)
nfsd_test(rxe.prereg rxe prereg strategy=prereg interop:linux_only:counts:${callbacks})
nfsd_test(siw.prereg siw prereg strategy=prereg interop:linux_only:counts)
nfsd_test(iwarp.prereg iwarp prereg strategy=prereg interop:linux_only:counts)
nfsd_test(rxe.ipv6 rxe6 frwr strategy=frwr counts/only_frwr_*)
nfsd_test(siw.ipv6 siw6 fmr strategy=fmr counts/only_frwr_*)
nfsd_test(rxe.busy_poll rxe frwr busy_poll=200 counts/only_frwr_*)
set(sizes interop/tiny_*,every_size_*,short_reads_*)
nfsd_test(iwarp.frwr.crc_on iwarp frwr strategy=frwr,crc=on interop:linux_only:counts)
nfsd_test(iwarp.frwr.crc_off iwarp frwr strategy=frwr,crc=off ${sizes})
nfsd_test(iwarp.fmr.crc_on iwarp fmr strategy=fmr,crc=on ${sizes}:counts/only_frwr_*)
nfsd_test(iwarp.fmr.crc_off iwarp fmr strategy=fmr,crc=off ${sizes})
# Not on siw: there, stopping Linux 6.12's server under load can leak its resources, with a WARNING.
foreach(strategy frwr fmr prereg bounce)
    set(faults restarts:faults)
    if(strategy MATCHES "fmr|prereg")
        # bounce runs the rest with both their kinds of key: standing, and registered for the call.
        set(faults faults/a_clone_*,a_timed_out_*)
    endif()
    xprtrdma_test(nfsd.faults.${strategy} guest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-spare
        ${CMAKE_CURRENT_SOURCE_DIR}/run rxe ${strategy} strategy=${strategy} $<TARGET_FILE:test_nfsd>
        --run_test=${faults})
    nfsd_test(unprivileged.${strategy} rxe ${strategy} strategy=${strategy} an_unprivileged_*)
endforeach()
xprtrdma_test(nfsd.port_down guest COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mend-wire
    ${CMAKE_CURRENT_SOURCE_DIR}/run rxe frwr strategy=auto $<TARGET_FILE:test_nfsd>
    --run_test=a_port_that_goes_down_*)
xprtrdma_test(nfsd.asio_example guest
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/asio-example $<TARGET_FILE:asio_read>)
nfsd_test(small_mtu rxe frwr strategy=auto large_calls_wait_*)
nfsd_test(sessions rxe frwr strategy=auto sessions:one_mib)
nfsd_test(kerberos rxe frwr strategy=frwr kerberos)
