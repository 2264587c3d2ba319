xprtrdma_suite(responder SOURCES chunks_test.cpp limits_test.cpp)
target_link_options(test_responder PRIVATE LINKER:--wrap=_Znwm)
xprtrdma_test(responder.wire native COMMAND test_responder)

xprtrdma_rpcgen(nfs3_service ${PROJECT_SOURCE_DIR}/examples/nfs3.x SERVER)
add_executable(one_file_nfs one_file_nfs.cpp)
target_link_libraries(one_file_nfs PRIVATE nfs3_service xprtrdma)
xprtrdma_strict(one_file_nfs)
xprtrdma_test(responder.kernel_client guest
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernel-client $<TARGET_FILE:one_file_nfs>)
