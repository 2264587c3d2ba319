xprtrdma_suite(responder USES test_model SOURCES chunks_test.cpp limits_test.cpp)
target_link_options(test_responder PRIVATE LINKER:--wrap=_Znwm)
xprtrdma_test(responder.wire native COMMAND test_responder)

xprtrdma_rpcgen(nfs3_service ${PROJECT_SOURCE_DIR}/examples/nfs3.x SERVER)
add_executable(one_file_nfs one_file_nfs.cpp)
target_link_libraries(one_file_nfs PRIVATE nfs3_service xprtrdma)
xprtrdma_strict(one_file_nfs)
xprtrdma_release_only(nfs3_service one_file_nfs)
xprtrdma_test(responder.kernel_client guest
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel-client $<TARGET_FILE:one_file_nfs>)

xprtrdma_rpcgen(mirror_service mirror.x CLIENT SERVER)
xprtrdma_suite(svc SOURCES encoder_test.cpp svc_test.cpp USES mirror_service test_model)
foreach(counted epoll_wait epoll_ctl timerfd_settime recv recvmsg send sendmsg)
    target_link_options(test_svc PRIVATE LINKER:--wrap=${counted})
endforeach()
xprtrdma_test(responder.svc native COMMAND test_svc)

set(in_lab test_svc --run_test=!@iwarp --)
xprtrdma_test(responder.svc.rxe.frwr guest COMMAND ${in_lab} 192.0.2.1 provider=verbs strategy=frwr)
xprtrdma_test(responder.svc.siw guest COMMAND ${in_lab} 10.0.2.15 provider=verbs strategy=fmr)
xprtrdma_test(responder.svc.rxe.prereg guest
    COMMAND ${in_lab} 192.0.2.1 provider=verbs strategy=prereg)
xprtrdma_test(responder.svc.siw_to_iwarp guest
    COMMAND ${in_lab} 10.0.2.15 provider=iwarp provider=verbs)
